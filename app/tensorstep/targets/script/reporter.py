"""Steps, nodes, weights and gradients, for a framework whose tensors are `Value`s."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from tensorstep.agent.provenance import CallSite, OptimizerSettings, Provenance
from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError, own_error_text
from tensorstep.graph.model import Node, Port, TensorSpec
from tensorstep.targets.script.call_sites import GRADIENTS
from tensorstep.targets.script.exits import raising_call
from tensorstep.targets.script.frames import Position, full_stack, is_users, user_stack
from tensorstep.targets.script.numpy_errors import NumpyErrors
from tensorstep.targets.script.values import Value, spec_of
from tensorstep.wire.events import Place

Path = tuple[Position, ...]
SKIPPED = "the script skipped this step"


class Calls(Provenance):
    """Which calls led to each op."""

    def __init__(self, is_framework: Callable[[str], bool], rewrite: Callable[[str], str]) -> None:
        self._is_framework, self._rewrite = is_framework, rewrite
        self.paths: dict[int, tuple[Path, str]] = {}
        """By node, also the framework's function that ran it, if that is not the op's own name."""
        self.settings: Callable[[], OptimizerSettings | None] = lambda: None

    def optimizer(self, node: Node) -> OptimizerSettings | None:
        return self.settings()

    def call_site(self, node: Node) -> CallSite:
        if node.id not in self.paths:
            return CallSite(node.stack)
        path, function = self.paths[node.id]
        caller = [each for each in path if not self._is_framework(each[0])][:1]
        library = full_stack(caller) if caller and not is_users(caller[0][0]) else ()
        return CallSite(full_stack(path), function, library[0] if library else None)

    def in_own_words(self, advice: str) -> str:
        return self._rewrite(advice)


class Reporter:
    """Gives each op the same node in every step, and tells the agent. It runs on the script's thread."""

    def __init__(self, target: Target, agent: AgentApi, calls: Calls) -> None:
        self.target, self.agent, self._program, self._calls = target, agent, target.program, calls
        self._nodes: dict[Hashable, Node] = {}
        self._names: set[str] = set()
        self._said: set[str] = set()
        self._weights: dict[int, tuple[int, Value]] = {}
        """By node, the step of its last report and its value then."""
        self.numpy_errors = NumpyErrors(target.program)
        self.is_open = False
        self.learned = False
        """This step has had a backward pass."""
        self.trains = False

    def activate(self, device: str) -> None:
        self.target.provenance = self._calls
        self.target.update_info(device=device)
        self.agent.taints.find_maker = self.numpy_errors.maker
        self.numpy_errors.start()
        if self.target.launch.rescue:
            self.say_once("No rescue can be saved for this framework.")

    def begin(self) -> None:
        if not self.is_open:
            self.is_open = True
            self.agent.begin_step()

    def begin_training(self) -> None:
        """Until the first gradient, each pass of a model was a step."""
        if not self.trains:
            self.trains = True
            self.is_open |= self.agent.restart_count()

    def end(self, excuse: str = "", traced: bool = True) -> None:
        self.is_open = self.learned = self.agent.defers_harm = False
        self.agent.end_step(excuse, traced)

    def finish(self, excuse: str = "", traced: bool = True) -> None:
        if self.is_open and not (self.learned or self.agent.step == 0):
            self.agent.retract_step()
        elif self.is_open:
            self.end(excuse, traced)

    def known(self, key: Hashable) -> Node | None:
        return self._nodes.get(key)

    def add(self, key: Hashable, node: Node, path: Path = (), function: str = "") -> Node:
        node.stack = node.stack or user_stack(path)
        self._nodes[key] = self._program.add(node)
        if path:
            self._calls.paths[node.id] = path, function
        return node

    def op(self, node: Node, inputs: Sequence[Any], outputs: Sequence[Any], seconds: float = 0.0) -> None:
        """`inputs` are tensors, None for those that cannot be read, and then numbers."""
        count = len(node.inputs)
        ports = tuple([getattr(each, "port", None) or old for each, old in zip(inputs, node.inputs)])
        if ports != node.inputs:
            node.inputs = (*ports, *[None] * (count - len(ports)))
            self.agent.changed(node)
        for slot, each in enumerate(outputs):
            if each is not None:
                each.port = Port(node.id, slot)
        self.agent.op(node, inputs, outputs, seconds)

    def show(self, node: Node, value: Value) -> None:
        """A node that only names a tensor."""
        if node.kind == "output" and value.port not in (None, Port(node.id)) and node.inputs != (value.port,):
            node.inputs = (value.port,)
            self.agent.changed(node)
        if node.kind != "output" or node.role == "gradient":
            value.port = Port(node.id)
        self.agent.tensor(node, value)

    def input_node(
        self, key: Hashable, label: str, spec: TensorSpec, path: Path, scope: tuple[str, ...] = ()
    ) -> Node:
        node = Node("", "Input", "input", 0, scope, label, (), (spec,), phase="data")
        return self.known(key) or self.add(key, node, path)

    def loss_node(self, key: Hashable, spec: TensorSpec, path: Path) -> Node:
        return self.known(key) or self.add(
            key, Node("", "Output", "output", 0, (), "loss", (None,), (spec,)), path
        )

    def show_loss(self, node: Node, value: Value) -> None:
        self.show(node, value)
        self.agent.reach(node, value, "the loss")

    def weight_node(
        self, key: Hashable, name: str, scope: tuple[str, ...], value: Value, trainable: bool = True
    ) -> Node:
        if (node := self.known(key)) is None:
            name = next(
                each
                for each in (name, *(f"{name}#{n}" for n in range(2, len(self._names) + 3)))
                if each not in self._names
            )
            self._names.add(name)
            node = Node(
                name, "Parameter" if trainable else "Buffer", "weight", 0, scope, name.rpartition(".")[2], (),
                (spec_of(value, name),), role="weight" if trainable else "buffer", trainable=trainable,
            )  # fmt: skip
            self.add(key, node)
            self._weights[node.id] = -1, value
            self.agent.initial(node, value)
        return node

    def show_weight(self, node: Node, value: Value) -> None:
        """As the step leaves it."""
        self._weights[node.id] = self.agent.step, value
        self.show(node, value)
        what = "parameter" if node.trainable else "buffer"
        self.agent.reach(node, value, f"the {what} {node.name}", spare_intentional=True)

    def forget_weights(self) -> None:
        """The steps from here on do not report them, and their memory must not be held."""
        self._weights.clear()

    def weight_at(self, place: Place) -> Value | None:
        step, value = self._weights.get(place.node, (None, None))
        return value if step == place.step else None

    def gradient_node(self, weight: Node) -> Node:
        if (node := self.known(key := ("gradient", weight.id))) is None:
            spec = weight.outputs[0]._replace(name=f"{weight.name}.grad")
            node = Node(
                spec.name, "Gradient", "output", 0, (GRADIENTS, *weight.scope), f"{weight.label}.grad", (None,), (spec,),
                role="gradient", phase="backward", forward=weight.id,
            )  # fmt: skip
            self.add(key, node)
        return node

    def failed_call(self, error: BaseException) -> Node | None:
        """A node for the call that raised. A NaN or Inf of this step may be the cause."""
        if isinstance(error, SystemExit):
            return None
        op, _, stack = raising_call(error)
        phase = self.agent.current.phase if self.agent.current else "forward"
        node = self._program.add(Node("", op, label=op, phase=phase, stack=stack))
        self.begin()
        self.agent.taints.blame_latest(node, self.agent.step, "the script failed")
        return node

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.agent.notice(text)

    @contextlib.contextmanager
    def never_raising(self) -> Iterator[None]:
        """An error of our own must not reach the script."""
        try:
            yield
        except Exception as error:
            self.report_own_error(error)

    def report_own_error(self, error: Exception) -> None:
        cause = str(error).rstrip(".") if isinstance(error, TensorstepError) else own_error_text(error)
        self.agent.unwatched(f"Some ops went unchecked: {cause}.", error)
