"""Every op of the script passes through here, on its way to its kernel."""

from __future__ import annotations

import time
from types import FrameType
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.targets.pytorch.diagnoses.diagnoser import Diagnoser
from tensorstep.targets.pytorch.failures import FailedOp
from tensorstep.targets.pytorch.loader_workers import LoaderWorkers
from tensorstep.targets.pytorch.operators import Call, Invocation, Operator, tensors_in
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.storage import is_symbolic, is_wrapper
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.script.frames import positions


class Interceptor:
    """Runs each op that the dispatch mode is given, and has it reported. Any thread that runs ops calls it."""

    def __init__(
        self, target: Target, agent: AgentApi, steps: Steps, workers: LoaderWorkers, diagnoser: Diagnoser
    ) -> None:
        self._target, self._agent, self._steps, self._ops = target, agent, steps, steps.ops
        self._workers, self._diagnoser = workers, diagnoser
        self._operators: dict[int | str, Operator] = {}
        """By name, or by the id of the function, whose own hash is slow."""
        self._wrappers: dict[type, bool] = {}
        self.failed: FailedOp | None = None
        """The latest op, if it raised."""

    def dispatch(
        self,
        thread: ThreadState,
        function: Any,
        types: tuple[type, ...],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        frame: FrameType | None,
    ) -> Any:
        operator = self._operators.get(id(function)) or self._operators.setdefault(
            id(function), Operator(function)
        )
        steps, ops, diagnoser = self._steps, self._ops, self._diagnoser
        if not (steps.active or self._workers.inside) or (operator.ignored and not diagnoser.records):
            return operator.run(*args, **kwargs)
        if (backlog := steps.backlog).thread is thread:
            # What autograd records outlives the pass, except for the ones that `backward` begins with.
            is_recorded = torch.is_grad_enabled() and operator.plain != "oneslike"
            if not (types or is_recorded) and thread.context is backlog.context:
                if operator.can_wait and thread.unwritten is None and not _is_complex(args):
                    return self._run_and_defer(thread, operator, args, kwargs, frame)
                if operator.reads_number:  # the op that made it was checked
                    return operator.run(*args)
            with steps.untraced():
                backlog.catch_up()
        if (
            types
            and not operator.ignored
            and (subclasses := [each for each in types if each is not torch.Tensor])
        ):
            if any(map(is_symbolic, subclasses)):
                return function(*args, **kwargs)
            if self._are_wrappers(thread, subclasses, (args, kwargs)):
                return NotImplemented  # the subclass goes first, and the ops that it runs come back here
        invocation = Invocation(operator, args, kwargs, frame, thread)
        if self._workers.inside:
            return self._workers.dispatch(function, invocation)
        calls = operator.calls(args, kwargs)
        if not operator.ignored and calls and calls[0].tensors and calls[0].tensors[0].is_complex():
            _honour_lazy_conjugates()
        if operator.edits and thread.context.phase is None:
            diagnoser.before_edit(invocation)
        if operator.ignored or not (diagnoser.facts.traced or steps.replaying):
            result = operator.run(*args, **kwargs)
            is_plain_detach = operator.plain == "detach" and all(each is torch.Tensor for each in types)
            if diagnoser.records and (is_plain_detach or not operator.ignored):
                diagnoser.op_ran(invocation, calls, result)
            return result
        if (operator.mutates or operator.collective) and (
            operator.needs_overwritten_input
            or ops.batcher.is_waiting
            or ops.producers.awaited
            or thread.unwritten
        ):
            with steps.untraced():
                ops.before_write(invocation, calls)
        self.failed, began = None, time.perf_counter()
        try:
            result = operator.run(*args, **kwargs)
        except Exception as error:
            self._note_failure(invocation, calls, error)
            raise
        if operator.reads_number and diagnoser.records:
            diagnoser.op_ran(invocation, calls, result)
        if operator.reads_number and not (isinstance(result, float) and result - result != 0):
            return result
        # The same as `untraced`, which is too slow to enter for every op.
        try:
            with ops.lock, torch._C.DisableTorchFunction():
                if operator.reads_number:
                    self._bad_number_read(thread, args[0])
                else:
                    steps.begin()
                    ops.ran(invocation, calls, result, began)
                    if diagnoser.records:
                        diagnoser.op_ran(invocation, calls, result)
                    if steps.spikes.on:
                        steps.spikes.samples.note(invocation, calls, result)
                    if types:
                        ops.say_if_hidden(tensors_in(result))
        except Exception as error:
            steps.report_internal_error(error)
        return result

    def _run_and_defer(
        self,
        thread: ThreadState,
        operator: Operator,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        frame: FrameType | None,
    ) -> Any:
        steps, calls, self.failed = self._steps, None, None
        if operator.needs_overwritten_input:
            with steps.untraced():
                calls = operator.calls(args, kwargs)
                self._ops.before_write(Invocation(operator, args, kwargs, frame, thread), calls)
        try:
            result = operator.run(*args, **kwargs)
        except Exception as error:
            self._note_failure(
                Invocation(operator, args, kwargs, frame, thread), operator.calls(args, kwargs), error
            )
            raise
        try:
            if steps.backlog.add(operator, args, kwargs, calls, result, frame):
                return result
        except Exception as error:
            steps.report_internal_error(error)
        with steps.untraced():
            steps.backlog.catch_up()
            invocation = Invocation(operator, args, kwargs, frame, thread)
            self._ops.ran(invocation, calls or operator.calls(args, kwargs), result, time.perf_counter())
        return result

    def _note_failure(self, invocation: Invocation, calls: list[Call], error: Exception) -> None:
        with self._steps.untraced():
            self._steps.backlog.catch_up()
            call = calls[0] if len(calls) == 1 else Call([], [], [])
            path = positions(invocation.frame, invocation.thread.boundary)
            self.failed = FailedOp(str(error), self._ops.node(invocation, path, call, ()), call.tensors)

    def report(
        self, thread: ThreadState, name: str, inputs: list[Any], outputs: list[Any], frame: FrameType
    ) -> None:
        """Something that did not pass through the dispatcher has run. Call it `untraced`."""
        operator = self._operators.get(name) or self._operators.setdefault(name, Operator(name))
        self._steps.begin()
        self._steps.backlog.catch_up()
        call = Call(inputs, inputs[:], [])
        self._ops.ran(Invocation(operator, (), {}, frame, thread), [call], outputs, time.perf_counter())

    def _are_wrappers(self, thread: ThreadState, subclasses: list[type], arguments: Any) -> bool:
        with self._steps.untraced():
            for tensor in tensors_in(arguments):
                if type(tensor) in subclasses:
                    thread.wrapper_learns |= tensor.requires_grad
                    if type(tensor) not in self._wrappers:
                        self._wrappers[type(tensor)] = is_wrapper(tensor)
        return all(map(self._wrappers.get, subclasses))

    def _bad_number_read(self, thread: ThreadState, tensor: Any) -> None:
        if port := self._ops.producers.of(tensor):
            self._ops.check_collective_results((tensor,))
            self._ops.batcher.flush()
            self._agent.taints.read_as_number(tensor, self._agent.step)
            node = self._target.program.nodes[port.node]
            if node.phase == "forward" and node.kind == "op" and not thread.context.in_module:
                self._steps.reach(node, tensor, "a number that the script reads", spare_intentional=True)


def _is_complex(args: tuple[Any, ...]) -> bool:
    return bool(args) and isinstance(args[0], torch.Tensor) and args[0].is_complex()


def _honour_lazy_conjugates() -> None:
    """PyTorch switches these off until a mode returns, so a kernel that calls `conj`, as `pinv` does, would be wrong."""
    for key in (torch._C.DispatchKey.Conjugate, torch._C.DispatchKey.Negative):
        torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
