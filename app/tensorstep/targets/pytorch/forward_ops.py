"""Which forward op each of autograd's backward nodes belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from threading import get_ident
from typing import Any

import torch

from tensorstep.graph.model import Node
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.script.recent import Recent
from tensorstep.watch.op_names import plain_name

_NUMBERS_KEPT = 100_000
_next_number = torch._C._autograd._get_sequence_nr


class ForwardOps:
    """Goes by the numbers that autograd gives its nodes. Each thread counts by itself, so several may share one."""

    def __init__(self) -> None:
        self._by_number = Recent(_NUMBERS_KEPT)

    def note(self, thread: ThreadState, node: Node, inputs: Sequence[Any]) -> None:
        number, runner = _next_number(), get_ident()
        if number == thread.sequences.get(runner):
            return
        learns = thread.wrapper_learns
        for tensor in inputs:
            learns = learns or tensor.requires_grad
        if learns:
            # Autograd has just numbered this op's backward node.
            thread.sequences[runner], thread.wrapper_learns = number, False
            latest, earlier = (node, thread.backwards), self._by_number[number - 1]
            self._by_number.put(number - 1, (latest, *earlier[:7]) if earlier else (latest,))

    def of(self, thread: ThreadState, name: str, number: int) -> Node | None:
        """Of several, the latest that has the right name and ran where this backward pass was called."""
        # Views that are written to get their backward nodes just after the op.
        found = self._by_number[number] or self._by_number[number - 1] or self._by_number[number - 2]
        if not found or len(found) == 1:
            return found[0][0] if found else None
        op, depth = plain_name(name.partition("Backward")[0]), thread.backwards - 1
        return max(found, key=lambda each: (plain_name(each[0].op) == op, each[1] == depth))[0]
