"""Turn each op that the dispatch mode shows into a node, and stand in for the backward ops that it does not show."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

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
_HAS_A_POLE = names(
    "sqrt rsqrt log log1p log2 log10 div pow acos asin atanh acosh reciprocal norm lpnorm lpnormv2 std"
)
_TAKES_NUMBERS = names("add sub mul div pow clamp maskedfill inplacefillscalar fillscalar")
_LOOKED_BACK = 64


def is_mindspore(file: str) -> bool:
    return file.startswith(_MINDSPORE)


@dataclass(eq=False, slots=True)
class _Forward:
    """A run of an op whose gradient may be asked for."""

    node: Node
    path: Path
    inputs: list[Value]
    gradient: Value | None = None
    """Of its result."""
    explained: set[int] = field(default_factory=set)
    """The inputs whose gradients have been accounted for."""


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
        self._fired: list[_Forward] = []
        self._forwards: list[_Forward] = []

    def end_pass(self) -> None:
        for each in self._forwards:  # their hooks may live on with the script's tensors
            each.inputs, each.gradient = [], None
        self._fired, self._forwards, self.visit = [], [], self.visit + 1

    def ran(self, name: str, arguments: Sequence[Any], result: Any, seconds: float) -> None:
        made = [result] if isinstance(result, Tensor) else [*tensors_in(result)]
        plain = plain_name(name)
        if not made or plain in UNINITIALISED:
            return
        is_backward = self.phase == "backward"
        path = () if is_backward else positions(sys._getframe(1), None)
        tensors = [*tensors_in(arguments)]
        inputs: list[Any] = [self.value_of(each, path) for each in reversed(tensors)][::-1]
        if name.startswith(("Inplace", "Assign")):  # what it read there is gone
            inputs[0] = inputs[0] if self._agent.taints.holds(inputs[0]) else None
        outputs = [*map(self.known.add, made)]
        forward = self._fired[-1] if is_backward and self._fired else None
        node = self.node(name, path, inputs, outputs, forward, arguments)
        numbers = (
            [each for each in arguments if isinstance(each, (int, float))] if plain in _TAKES_NUMBERS else []
        )
        self._reporter.op(node, inputs + numbers, outputs, seconds)
        if self.is_recording and outputs[0].dtype.kind == "f":
            self._forwards.append(run := _Forward(node, path, [each for each in inputs if each is not None]))
            made[0].register_hook(partial(self._gradient_arrives, run, outputs[0].port))

    def value_of(self, tensor: Any, path: Path = ()) -> Value:
        value = self._weights.value_of(tensor) if (value := self.known.get(tensor)) is None else value
        if value is not None:
            return value
        if self.phase == "backward":
            return self.unseen_gradient(tensor, None)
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
        forward: _Forward | None = None,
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

    def _place(self, inputs: Sequence[Any], forward: _Forward | None) -> tuple[Phase, tuple[str, ...]]:
        if self.phase == "backward":
            return "backward", (GRADIENTS, *(forward.node.scope if forward else ()))
        if self.phase is not None:
            return self.phase, self.scope
        nodes = self._reporter.target.program.nodes
        sources = [nodes[each.port.node] for each in inputs if each is not None and each.port]
        if any(each.phase in ("backward", "optimizer") for each in sources):
            return "optimizer", ("optimizer",)
        return ("forward", ()) if any(each.phase == "forward" for each in sources) else ("data", ("data",))

    def _gradient_arrives(self, run: _Forward, port: Any, gradient: Any) -> None:
        """Just before the op is differentiated."""
        if self.phase != "backward" or self.is_muted:
            return
        self.is_muted = True
        try:
            value = self.known.get(gradient)
            run.gradient = self.unseen_gradient(gradient, port) if value is None else value
            self._fired.append(run)
        except Exception as error:
            self._reporter.report_own_error(error)
        finally:
            self.is_muted = False

    def unseen_gradient(self, tensor: Any, of: Any) -> Value:
        """No op was seen to make it, so it comes from differentiating an op that read `of`, or one of its shape."""
        value = self.known.add(tensor)
        recent = self._fired[:-_LOOKED_BACK:-1] if of is None else self._fired[::-1]
        readers = (
            (run, each)
            for run in recent
            for each in run.inputs
            if id(each) not in run.explained
            and (each.shape == value.shape if of is None else each.port == of)
        )
        if self._reporter.target.adapter.faults(value):
            holds = self._agent.taints.holds
            candidates = [*readers, *((run, None) for run in recent[:1])]
            spoilt = [(run, None) for run in self._fired if holds(run.gradient)]
            # A NaN that is on its way already explains this one better than a new birth does.
            found = [each for each in candidates if holds(each[0].gradient)] or spoilt[-1:]
            found = (
                found
                or [each for each in candidates if plain_name(each[0].node.op) in _HAS_A_POLE]
                or candidates
            )
            run, read = found[0] if found else (None, None)
        else:
            run, read = next(readers, (None, None))
        if run is not None:
            run.explained.add(id(read))
            inputs = [run.gradient, read]
            self._reporter.op(self.node(f"{run.node.op}Grad", (), inputs, [value], run), inputs, [value])
        return value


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
        if name[0] not in "_<" and name not in ("construct", "run_op_async", "grad", "wrapper", "fn")
    ]
    return public[-1] if public else ""
