"""Turn each op that the dispatch mode shows into a node, and stand in for the backward ops that it does not show."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import mindspore as ms

from tensorstep.graph.model import Node, Phase
from tensorstep.targets.mindspore_script.tensors import Known, Tensor, tensors_in
from tensorstep.targets.mindspore_script.weights import Weights
from tensorstep.targets.script.call_sites import GRADIENTS, Site
from tensorstep.targets.script.frames import positions
from tensorstep.targets.script.reporter import Path, Reporter
from tensorstep.targets.script.values import Value, spec_of
from tensorstep.watch.op_names import ACTIVATIONS, UNINITIALISED, names, plain_name

_MINDSPORE = os.path.dirname(ms.__file__) + os.sep
_VIEWS = names(
    "reshape view expanddims expanddimsview squeeze broadcastto broadcasttoview transpose transposeview flatten"
)
_TAKES_NUMBERS = names("add sub mul div pow clamp maskedfill inplacefillscalar fillscalar")


def is_mindspore(file: str) -> bool:
    return file.startswith(_MINDSPORE)


class Forward(NamedTuple):
    """A run of an op whose gradient may be asked for."""

    node: Node
    path: Path
    values: list[Value]
    """What it read."""


class Ops:
    """Runs on the script's thread, inside its calls."""

    def __init__(self, reporter: Reporter, weights: Weights) -> None:
        self._reporter, self._agent, self._weights = reporter, reporter.agent, weights
        self.known = Known(max(reporter.agent.budget, 64 << 20))
        self.phase: Phase | None = None
        """None outside Cells and gradients, where it follows from the inputs."""
        self.scope: tuple[str, ...] = ()
        self.is_recording = False
        """MindSpore is recording ops in order to differentiate them."""
        self.is_muted = False
        self.visit = 0
        self._sites: dict[Any, Site] = {}
        self._makers: dict[int, Forward] = {}
        """By the id of a value."""
        self.forwards: dict[int, Forward] = {}
        """By the number that autograd gives to the op."""
        self.differentiating: Forward | None = None
        self.incoming: list[Value] = []
        """The gradients of that op's results."""

    def end_pass(self) -> None:
        self._makers, self.forwards, self.differentiating, self.incoming = {}, {}, None, []
        self.visit += 1

    def ran(self, name: str, arguments: Sequence[Any], result: Any, seconds: float) -> None:
        made = [result] if isinstance(result, Tensor) else [*tensors_in(result)]
        plain = plain_name(name)
        if not made or plain in UNINITIALISED:
            return
        is_backward = self.phase == "backward"
        path = () if is_backward else positions(sys._getframe(1), None)
        tensors = [*tensors_in(arguments)]
        inputs: list[Any] = [self.value_of(each, path) for each in reversed(tensors)][::-1]
        if is_write := name.startswith(("Inplace", "Assign")):  # what it read there is gone
            inputs[0] = inputs[0] if self._agent.taints.holds(inputs[0]) else None
        is_view = (
            name == "Index"
            or plain in _VIEWS
            or (bool(tensors) and _shares_memory(made[0], tensors[0]) and not is_write)
        )
        outputs = [self.known.add(each, is_view) for each in made]
        forward = self.differentiating if is_backward else None
        node = self.node(name, path, inputs, outputs, forward, arguments)
        numbers = (
            [each for each in arguments if isinstance(each, (int, float))] if plain in _TAKES_NUMBERS else []
        )
        self._reporter.op(node, inputs + numbers, outputs, seconds)
        if self.is_recording:
            for tensor, value in zip(tensors, inputs):
                self.note_autograd(tensor, value)
            run = Forward(node, path, [each for each in inputs if each is not None])
            self._makers.update((id(each), run) for each in outputs)

    def note_autograd(self, tensor: Any, value: Value | None) -> None:
        """A result gets its place in autograd's graph only after the dispatch mode has seen it, so its reader tells."""
        if (run := self._makers.get(id(value))) is not None and (step := tensor._grad_node) is not None:
            self.forwards.setdefault(step._sequence_nr(), run)

    def value_of(self, tensor: Any, path: Path = ()) -> Value:
        for find in (self.known.get, self._weights.value_of, self.known.view_copied_to):
            if (value := find(tensor)) is not None:
                return value
        if self.phase == "backward":
            value = self.known.add(tensor)
            return self.unseen_gradient(value) if self._reporter.target.adapter.faults(value) else value
        value = self.known.add(tensor)
        if value.ndim or self._reporter.target.adapter.faults(value):  # others are plain numbers
            key = ("input", path, value.dtype, value.ndim)
            self._reporter.show(self._reporter.input_node(key, "tensor", spec_of(value), path), value)
        return value

    def node(
        self,
        name: str,
        path: Path,
        inputs: Sequence[Any],
        outputs: Sequence[Value],
        forward: Forward | None = None,
        arguments: Sequence[Any] = (),
    ) -> Node:
        key = (name, path, self.scope, forward and forward.node.id, len(inputs), len(outputs))
        site = self._sites.get(key) or self._sites.setdefault(key, Site())
        if (node := site.next(self.visit)) is None:
            phase, scope = self._place(inputs, forward)
            settings = {
                str(at): str(each)[:80]
                for at, each in enumerate(arguments)
                if isinstance(each, (int, float, str, tuple)) and not [*tensors_in(each)]
            }
            node = Node(
                "", name, scope=scope, label=name, inputs=tuple(getattr(each, "port", None) for each in inputs),
                outputs=tuple(map(spec_of, outputs)), attributes=settings, phase=phase,
                role="activation" if phase == "forward" and plain_name(name) in ACTIVATIONS else "",
                plumbing=plain_name(name) in _VIEWS, forward=forward.node.id if forward else None,
            )  # fmt: skip
            path = forward.path if forward else path or positions(sys._getframe(1), None)
            site.nodes.append(self._reporter.add((key, len(site.nodes)), node, path, _function(path)))
            site.limit = 1 if phase == "data" else site.limit
        return node

    def _place(self, inputs: Sequence[Any], forward: Forward | None) -> tuple[Phase, tuple[str, ...]]:
        if self.phase == "backward":
            return "backward", (GRADIENTS, *(forward.node.scope if forward else ()))
        if self.phase is not None:
            return self.phase, self.scope
        nodes = self._reporter.target.program.nodes
        sources = [nodes[each.port.node] for each in inputs if each is not None and each.port]
        if any(each.phase in ("backward", "optimizer") for each in sources):
            return "optimizer", ("optimizer",)
        return ("forward", ()) if any(each.phase == "forward" for each in sources) else ("data", ("data",))

    def unseen_gradient(self, value: Value) -> Value:
        """No op was seen to make it, so one that stands for the whole gradient of the forward op does."""
        if (run := self.differentiating) is not None:
            inputs = [*self.incoming, *run.values]
            self._reporter.op(self.node(f"{run.node.op}Grad", (), inputs, [value], run), inputs, [value])
        return value


def _shares_memory(made: Any, read: Any) -> bool:
    return bool(0 <= made.data_ptr() - read.data_ptr() < read.nbytes)


def _function(path: Path) -> str:
    """The layer or loss of MindSpore's that ran an op, if one did."""
    inside = []
    for file, _, function in path:
        if not is_mindspore(file) or (function == "__call__" and file.endswith("cell.py")):
            break
        inside.append(function)
    public = [
        name
        for name in inside
        if name[0] not in "_<"
        and name not in ("construct", "run_op_async", "grad", "after_grad", "wrapper", "fn")
    ]
    return public[-1] if public else ""
