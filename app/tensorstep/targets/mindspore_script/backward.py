"""Hooks on autograd's graph. They say whose gradient an op computes, and show what the dispatch mode misses."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tensorstep.targets.mindspore_script.ops import Forward, Ops
from tensorstep.targets.mindspore_script.tensors import tensors_in
from tensorstep.targets.script.reporter import Reporter


class Backward:
    def __init__(self, reporter: Reporter, ops: Ops) -> None:
        self._reporter, self._ops = reporter, ops

    def hook(self, outputs: Iterable[Any]) -> None:
        """All that these results of the forward pass depend on."""
        ops, seen = self._ops, set()
        waiting: list[tuple[Any, Forward | None]] = []
        for tensor in outputs:
            ops.note_autograd(tensor, ops.known.get(tensor))
            waiting.append((tensor._grad_node, None))
        while waiting:
            step, reader = waiting.pop()
            if step is None or step.is_leaf() or (number := step._sequence_nr()) in seen:
                continue
            seen.add(number)
            run = ops.forwards.get(number, reader)  # an op that went unseen counts as a part of its reader
            step.register_prehook(partial(self._quietly, self._before, run))
            step.register_hook(partial(self._quietly, self._after))
            waiting += [(earlier, run) for earlier, _ in step.next_functions]

    def _quietly(self, hook: Callable[..., None], *arguments: Any) -> None:
        ops = self._ops
        if ops.phase == "backward" and not ops.is_muted:
            ops.is_muted = True
            try:
                hook(*arguments)
            except Exception as error:
                self._reporter.report_own_error(error)
            finally:
                ops.is_muted = False

    def _before(self, run: Forward | None, gradients: Any) -> None:
        ops = self._ops
        ops.incoming, ops.differentiating = [*map(ops.value_of, tensors_in(gradients))], run

    def _after(self, made: Any, _: Any) -> None:
        ops = self._ops
        for tensor in tensors_in(made):
            if ops.known.get(tensor) is None and ops.known.view_copied_to(tensor) is None:
                ops.unseen_gradient(ops.known.add(tensor))
