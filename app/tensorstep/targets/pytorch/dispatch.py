"""Turn each call that passes through the dispatcher into a node, and report it."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import torch
from torch.nn import Parameter

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node, Phase, Port, TensorSpec
from tensorstep.targets.pytorch.batching import Batcher
from tensorstep.targets.pytorch.fetches import Fetches
from tensorstep.targets.pytorch.forward_ops import ForwardOps
from tensorstep.targets.pytorch.guilty_sample import GuiltySamples
from tensorstep.targets.pytorch.operators import Call, Invocation, Operator, tensors_in
from tensorstep.targets.pytorch.producers import Producers, memory_of
from tensorstep.targets.pytorch.provenance import TorchProvenance
from tensorstep.targets.pytorch.storage import hides_values, mark_packed, stored, unwrapped
from tensorstep.targets.pytorch.tensors import dtype_name, shape_of, stand_in
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.pytorch.weights import Weights
from tensorstep.targets.script.call_sites import GRADIENTS, Context, Site
from tensorstep.targets.script.frames import Position, positions, user_stack
from tensorstep.watch.op_names import ACTIVATIONS, names

EVALUATION = "evaluation"
_MOST_OUTPUTS = 64
SETS_UP = names(
    """__init__ _apply load_state_dict from_pretrained __deepcopy__ register_parametrization build_wrapper
    _symbolic_build compute_output_spec"""
)
"""Functions in which a model is built."""
_port = cache(Port)
"""Finding one again is quicker than making it, and than comparing it with an equal one."""


class Ops:
    """Gives each dispatcher call its node in the graph, links its inputs, and hands it to the batcher.

    It is called on whichever thread runs the op, under `lock`.
    """

    def __init__(self, target: Target, agent: AgentApi) -> None:
        self._program, self._adapter, self._agent = target.program, target.adapter, agent
        self.producers = Producers()
        self.batcher = Batcher(agent, target)
        self.weights = Weights(target, self.producers, self.batcher, agent)
        self.fetches = Fetches()
        self.samples = GuiltySamples(target, agent, self.fetches)
        target.provenance = self.provenance = TorchProvenance(self.weights, self.samples)
        self.lock = threading.RLock()
        """The script may have threads, and autograd has one per device."""
        self.devices: set[Any] = set()
        self._forward_ops = ForwardOps()
        self.training_began: int | None = None
        """How many nodes there were then."""
        self._read_by_model: set[int] = set()
        self._in_loop: set[int] = set()
        """The data ops that ran outside any DataLoader."""
        self.exchanged = False
        """A collective has run since the gradients were last reported."""
        self._outside: dict[tuple[int, int], Node] = {}

    def check_collective_results(self, tensors: Iterable[Any]) -> None:
        """Look at what collectives have filled. Only when the script first reads it is it sure to be there."""
        for tensor in tensors if self.producers.awaited else ():
            if not isinstance(tensor, torch.Tensor) or stored(tensor) is None:
                continue
            for port, filled in self.producers.delivered(tensor):
                self.batcher.flush()
                node = self._program.nodes[port.node]
                self._agent.taints.receive(filled, node, port.slot, self._agent.step)

    def before_write(self, invocation: Invocation, calls: list[Call]) -> None:
        operator = invocation.operator
        written = [each for call in calls for each in (call.tensors if operator.collective else call.written)]
        if not operator.collective:
            self.check_collective_results(each for call in calls for each in call.inputs)
        self.batcher.before_write(written)
        if unwritten := invocation.thread.unwritten:
            unwritten -= {self._adapter.owner(tensor) for tensor in written}
        for call in calls if operator.needs_overwritten_input else ():
            if call.written and call.inputs[0] is call.written[0]:
                call.inputs[0] = stand_in(self._adapter, call.written[0])

    def ran(self, invocation: Invocation, calls: list[Call], result: Any, began: float) -> None:
        operator, seconds = invocation.operator, (time.perf_counter() - began) / (len(calls) or 1)
        results = [result] if isinstance(result, torch.Tensor) else list(tensors_in(result))
        if operator.collective and not results:
            results = calls[0].tensors
        elif operator.is_batch_norm:
            results += operator.updated_statistics(invocation.args)
        path, producers = invocation.path, self.producers
        is_late = path is not None
        if path is None:
            path = positions(invocation.frame, invocation.thread.boundary)
        for index, call in enumerate(calls):
            outputs = (results[index : index + 1] if operator.over_lists else results) or call.written
            # Iterating over a data set unbinds it. Each piece becomes an input where it is used.
            if not outputs or (operator.view and len(outputs) > _MOST_OUTPUTS):
                continue
            if producers.awaited and self._finishes_collective(operator, call, path):
                continue
            node = self.node(invocation, path, call, outputs)
            if producers.awaited and not operator.view:
                self.check_collective_results(() if operator.collective else call.inputs)
            if operator.collective:
                self._exchange(node, call, outputs)
                continue
            identities = []
            for slot, tensor in enumerate(outputs):
                identities.append(producers.made(tensor, _port(node.id, slot)))
            if operator.blank:
                if (unwritten := invocation.thread.unwritten) is not None:
                    unwritten.update(map(self._adapter.owner, outputs))
                self.batcher.blank(node, outputs)
                continue
            if operator.results:
                outputs = [*outputs[: operator.results], *[None] * (len(outputs) - operator.results)]
            elif operator.packs:
                mark_packed(outputs[0])
            elif operator.copies and outputs[0].is_cpu:
                self.batcher.await_copy(call.tensors[-1])
            safe = is_late or (not (operator.view or producers.filled) and operator.is_safe(call))
            self.batcher.op(node, call.inputs, outputs, seconds, operator.view, safe, identities)

    def node(
        self, invocation: Invocation, path: tuple[Position, ...], call: Call, outputs: Sequence[Any]
    ) -> Node:
        operator, thread = invocation.operator, invocation.thread
        context, visit = thread.context, thread.visit
        if context.phase == "backward":
            context, visit = self._autograd_context(
                thread,
                torch._C._current_autograd_node() if invocation.path is None else invocation.autograd_node,
            )
        ports: list[Port | None] = []
        for tensor in call.tensors:
            weight = self.weights.node_of(tensor)
            if weight is None and (id(tensor) in self.weights.optimized or type(tensor) is Parameter):
                weight = self._adopt(tensor, invocation, path)
            ports.append(self.producers.of(tensor) if weight is None else _port(weight.id, 0))
        if operator.plain == "set" and self.weights.node_of(call.tensors[0]) is None:
            ports[0] = None  # it has other memory now, where a tensor that is gone may have lain
        owner = self._owner(ports) if context.phase in (None, "optimizer") and not operator.joins else None
        key = (operator, path, len(outputs), len(ports), owner and owner.id)
        if not outputs:  # it failed, and is the op that ran here before, if any did
            key = next((each for each in context.sites if (*each[:2], 0, *each[3:]) == key), key)
        site = context.sites.get(key) or context.sites.setdefault(key, Site())
        node = site.next(visit)
        if node is None:
            node = self._create(invocation, path, call, outputs, context, ports, owner)
            site.nodes.append(node)
            if node.phase == "data" or (
                node.phase == "optimizer" and owner is None and not operator.over_lists
            ):
                site.limit = 1  # once per record, or per parameter's counter
        if node.id in self.samples.noted:
            self.samples.note(node, invocation, call.tensors, outputs)
        if tuple(ports) != node.inputs or not all(ports):
            self._link(node, call, ports)
            if self.samples.consider(node, invocation):
                self.samples.note(node, invocation, call.tensors, outputs)
        self._forward_ops.note(thread, node, call.tensors)
        return node

    def end_node(self, context: Context, number: int, tensor: Any, name: str, kind: Any) -> Node:
        """Report something that a call gave or took."""
        node = self.end_of(context, number, tensor, name, kind)
        self.show(node, tensor, self.producers.of(tensor))
        return node

    def end_of(self, context: Context, number: int, tensor: Any, name: str, kind: Any) -> Node:
        node = context.ends.get(number)
        if node is None:
            spec = TensorSpec("", dtype_name(tensor.dtype), shape_of(tensor))
            phase: Phase = "data" if kind == "input" else "forward"
            scope = () if context.phase == "backward" else context.scope
            node = context.ends[number] = self._program.add(
                Node(
                    "", kind.capitalize(), kind, 0, scope, name, (), (spec,), phase=phase, stack=context.stack
                )
            )
            self.say_if_hidden((tensor,))
        return node

    def say_if_hidden(self, tensors: Iterable[Any]) -> None:
        for tensor in map(unwrapped, filter(hides_values, tensors)):
            self._agent.unwatched(
                f"Some tensors went unchecked: the values of a {type(tensor).__name__} on {tensor.device.type} "
                "cannot be read."
            )

    def show(self, node: Node, tensor: Any, source: Port | None) -> None:
        """Report a node that only names a tensor."""
        self.check_collective_results((tensor,))
        if source is not None and source.node != node.id and node.inputs != (source,):
            self.batcher.flush()
            node.inputs = (source,)
            self._agent.changed(node)
        self.batcher.op(node, (), (tensor,))

    def _finishes_collective(self, operator: Operator, call: Call, path: tuple[Position, ...]) -> bool:
        """A backend may receive into memory of its own, and slice and copy that when it is waited for."""
        if not (call.tensors and (operator.view or operator.plain == "copy")):
            return False
        source = call.tensors[-1]
        # Its memory may lie where a tensor of ours once lay, so the caller tells more.
        unseen = bool(path) and path[0][0].endswith("distributed_c10d.py")
        unseen = unseen or self.producers.of(source if source._base is None else source._base) is None
        return unseen and (operator.view or memory_of(call.tensors[0]) in self.producers.awaited)

    def _exchange(self, node: Node, call: Call, outputs: Sequence[Any]) -> None:
        """A collective has begun."""
        self.exchanged = True
        self.batcher.flush()
        for tensor in call.tensors:
            self._agent.taints.send(tensor, node)
        for slot, tensor in enumerate(outputs):
            self.producers.received(tensor, Port(node.id, slot))
        self.batcher.blank(node, outputs)

    def _adopt(self, tensor: Any, invocation: Invocation, path: tuple[Position, ...]) -> Node | None:
        """The node for a parameter that has none yet, unless it is only being set up."""
        learning = tensor.requires_grad and torch.is_grad_enabled() and not _sets_up(path)
        context = invocation.thread.context
        if learning or context.in_module or context.phase == "optimizer":
            return self.weights.adopt(tensor, invocation.frame)
        return None

    def _owner(self, ports: list[Port | None]) -> Node | None:
        for port in ports:
            if port and (owner := self.weights.owner.get(port.node)):
                return owner
        return None

    def _link(self, node: Node, call: Call, ports: list[Port | None]) -> None:
        """Keep the edges true where control flow changes them."""
        for number, (port, tensor) in enumerate(zip(ports, call.tensors)):
            before = node.inputs[number]
            # State that is updated in place would close a cycle through the step before.
            carried_over = node.phase == "optimizer" and any(tensor is each for each in call.written)
            if port is None and call.inputs[number] is not None:
                ports[number] = self._from_outside(node, number, call)
            elif port is None or port.node == node.id or (carried_over and before is not None):
                ports[number] = before
        if tuple(ports) != node.inputs:
            self.batcher.flush()  # an earlier run that still waits has the edges of now
            node.inputs = tuple(ports)
            self._agent.changed(node)

    def _from_outside(self, reader: Node, number: int, call: Call) -> Port:
        """An input that no op was seen to make."""
        node, tensor = self._outside.get((reader.id, number)), call.tensors[number]
        if node is None:
            spec = TensorSpec("", dtype_name(tensor.dtype), shape_of(tensor))
            node = self._outside[reader.id, number] = self._program.add(
                Node(
                    "",
                    "Input",
                    "input",
                    0,
                    reader.scope,
                    "tensor",
                    (),
                    (spec,),
                    phase="data",
                    stack=reader.stack,
                )
            )
        if not any(tensor is each for each in call.written):
            self.batcher.op(node, (), (tensor,))
        return Port(node.id)

    def _autograd_context(self, thread: ThreadState, function: Any) -> tuple[Context, Any]:
        backward = thread.context
        if function is None:
            return backward, thread.visit
        name, sequence = function.name().rpartition("::")[2], function._sequence_nr()
        if name == "AccumulateGrad":
            forward = self.weights.node_of(function.variable)
        else:
            forward = self._forward_ops.of(thread, name, sequence)
        key = (name, forward and forward.id)
        context = backward.children.get(key)
        if context is None:
            scope = forward.scope if forward else ()
            stack = forward.stack if forward and forward.kind == "op" else backward.stack
            context = backward.children[key] = Context(
                "backward",
                scope if scope[:1] == (GRADIENTS,) else (GRADIENTS, *scope),
                stack,
                autograd=name,
                forward=forward,
                path=backward.path,
            )
        return context, (thread.visit, sequence)

    def _create(
        self,
        invocation: Invocation,
        path: tuple[Position, ...],
        call: Call,
        outputs: Sequence[Any],
        context: Context,
        ports: list[Port | None],
        owner: Node | None,
    ) -> Node:
        operator, phase, scope = invocation.operator, context.phase, context.scope
        if phase is None or (phase == "optimizer" and torch.is_grad_enabled()):  # the latter is a closure
            phase, scope = self._phase_by_inputs(path, call, ports)
        if phase == "optimizer" and owner is not None:
            scope = (*scope, *owner.scope, owner.label)
        attributes = operator.settings(invocation.args, invocation.kwargs)
        if context.autograd:
            attributes["autograd node"] = context.autograd
        self.say_if_hidden(outputs)
        self.devices.update(tensor.device for tensor in outputs)
        node = Node(
            "",
            operator.name,
            scope=scope,
            label=".".join(filter(None, (context.autograd, operator.label))),
            inputs=tuple(ports),
            outputs=tuple(TensorSpec("", dtype_name(each.dtype), shape_of(each)) for each in outputs),
            attributes=attributes,
            role="activation" if phase == "forward" and operator.plain in ACTIVATIONS else "",
            phase=phase,
            plumbing=operator.view,
            collective=operator.collective,
            forward=context.forward.id if context.forward else None,
            stack=user_stack(path, context.stack),
        )
        self._program.add(node)
        self.provenance.add_op(node, path, context)
        self.samples.consider(node, invocation)
        if context.phase is None and scope == ("data",):
            self._in_loop.add(node.id)
        if phase == "optimizer" and owner is not None:
            self.weights.owner[node.id] = owner
        if phase == "forward" and self.training_began is not None:
            self._claim_for_forward(node, context)
        return node

    def _claim_for_forward(self, node: Node, context: Context) -> None:
        """What the training loop computes for the loss alone, such as a weight, looked like data until it was used."""
        nodes = self._program.nodes
        for_loss = not context.in_module or "".join(context.scope[-1:]).endswith("Loss")
        pending = [node]
        while pending:
            for source in (nodes[port.node] for port in pending.pop().inputs if port):
                if (
                    source.phase != "data"
                    or source.id < (self.training_began or 0)
                    or source.id in self._read_by_model
                ):
                    continue
                if not for_loss:
                    self._read_by_model.add(source.id)
                    pending.append(source)
                elif source.id in self._in_loop and (source.inputs or source.outputs[0].shape == ()):
                    source.phase = "forward"
                    self._agent.changed(source)
                    pending.append(source)

    def _phase_by_inputs(
        self, path: tuple[Position, ...], call: Call, ports: list[Port | None]
    ) -> tuple[Phase, tuple[str, ...]]:
        sources = [self._program.nodes[port.node] for port in ports if port]
        phases = {node.phase for node in sources if node.kind != "weight"}
        learning = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in call.tensors)
        if not learning and phases & {"backward", "optimizer"}:
            return "optimizer", ("optimizer",)
        if "forward" in phases or (learning and not _sets_up(path)):
            return "forward", next(
                (node.scope[:1] for node in sources if node.scope[:1] == (EVALUATION,)), ()
            )
        if _sets_up(path) or any(
            type(each) is Parameter and not self.weights.node_of(each) for each in call.tensors
        ):
            return "data", ("setup",)
        if any(node.kind == "weight" for node in sources):
            return ("optimizer", ("optimizer",)) if call.written else ("forward", ())
        return "data", ("data",)


def _sets_up(path: tuple[Position, ...]) -> bool:
    return any(function in SETS_UP for _, _, function in path)
