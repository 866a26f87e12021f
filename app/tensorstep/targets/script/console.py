"""Python at the pause: the user's frames, their variables, and what is typed into the console."""

from __future__ import annotations

import contextlib
import ctypes
import re
import rlcompleter
import sys
import textwrap
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import Any

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node, TensorSpec
from tensorstep.targets.script.evaluation import Evaluation
from tensorstep.targets.script.frames import is_users, user_stack
from tensorstep.targets.script.framework import Framework
from tensorstep.targets.script.lines import users_frames
from tensorstep.targets.script.variables import Describer, is_code
from tensorstep.wire.events import Place

Json = dict[str, Any]
INPUTS, OUTPUT = "op_inputs", "op_output"
_MISSING = object()
_RESULTS_KEPT = 32


class Console:
    """Its services run on the paused thread. `frame` counts the user's frames outwards from 0."""

    def __init__(self, target: Target, agent: AgentApi, framework: Callable[[], Framework | None]) -> None:
        self._target, self._agent, self._framework = target, agent, framework
        self.traceback: TracebackType | None = None
        """Once the script has failed, its frames are those of the exception."""
        self._results: dict[int, Any] = {}
        self._shown: dict[str, Node] = {}
        self._made: set[str] = set()
        """The names that only the console has made, whose changes are no edits."""
        self._count = 0

    def serve(self, request: str, **arguments: Any) -> Json:
        if not self._agent.is_paused:
            raise TensorstepError("The script is running: pause it first.")
        services: dict[str, Callable[..., Json]] = {
            "frames": self._frames, "evaluate": self._evaluate, "complete": self._complete,
            "members": self._members, "hover": self._hover, "show": self._show,
        }  # fmt: skip
        framework = self._framework()
        with framework.untraced() if framework else contextlib.nullcontext():
            return services[request](**arguments)

    def forget(self) -> None:
        self._results.clear()

    def _frames(self) -> Json:
        stack = [
            user_stack([(each.f_code.co_filename, line, each.f_code.co_name)]) for each, line in self._stack()
        ]
        return {"frames": [list(each[0]) for each in stack if each], "note": self._note()}

    def _evaluate(self, source: str, frame: int = 0) -> Json:
        chosen, framework = self._frame(frame), self._framework()
        before = self._names(chosen)
        evaluation = Evaluation(textwrap.dedent(source).strip(), dict(before))
        with framework.evaluating() if framework else contextlib.nullcontext():
            evaluation.run(self._agent.interrupted)
        changed = {
            name: value
            for name, value in evaluation.names.items()
            if before.get(name, _MISSING) is not value and name != "__builtins__"
        }
        replaces_output = OUTPUT in changed
        if replaces_output:
            self._replace_output(changed.pop(OUTPUT))
        _assign(chosen, changed)
        own, self._made = (
            changed.keys() & before.keys() - self._made,
            self._made | changed.keys() - before.keys(),
        )
        if evaluation.writes or replaces_output or own:
            self._agent.note_edit(textwrap.shorten(source, 120))
        return {"text": evaluation.text, "error": evaluation.error, "tensor": self._tensor(evaluation.value)}

    def _complete(self, text: str, frame: int = 0) -> Json:
        completer, matches = rlcompleter.Completer(self._names(self._frame(frame))), list[str]()
        with contextlib.suppress(Exception):  # it reads the attributes before the last dot
            matches = completer.attr_matches(text) if "." in text else completer.global_matches(text)
        return {"matches": sorted({each.rstrip("(): ") for each in matches})[:500]}

    def _members(self, path: list[str], frame: int = 0) -> Json:
        describer = self._describer
        if path:
            members = describer.members(self._at(path, frame))
        else:
            chosen = self._frame(frame)
            visible = {**self._op_names(), **chosen.f_locals}
            members = sorted(
                (each for each in visible.items() if each[0][:2] != "__" and not is_code(each[1])),
                key=lambda each: each[0].lower(),
            )
        return {"members": [{"name": name, **describer.describe(value)} for name, value in members]}

    def _hover(self, text: str, frame: int = 0) -> Json:
        with contextlib.suppress(TensorstepError):
            if not is_code(value := self._at(text.split("."), frame)):
                return self._describer.describe(value)
        return {}

    def _show(
        self, name: str, result: int | None = None, path: list[str] | None = None, frame: int = 0
    ) -> Json:
        """Gives a tensor a node of its own, so that the viewer can open it."""
        value, adapter = (
            self._at(path, frame) if path else self._results.get(result or 0),
            self._target.adapter,
        )
        if value is None or not adapter.has_values(value):
            raise TensorstepError("This tensor is no longer there: evaluate it again.")
        label = re.sub(r"\s+", " ", name.replace("/", "÷"))[:60]
        spec = TensorSpec("", *adapter.spec(value))
        if (node := self._shown.get(label)) is None:
            node = self._shown[label] = self._target.program.add(
                Node("", "Console", "input", 0, ("console",), label, (), (spec,), phase="data")
            )
        self._agent.show(place := Place(self._agent.step, node.id), adapter.copy(value))
        return {"place": place}

    @property
    def _describer(self) -> Describer:
        return Describer(self._target.adapter, self._framework())

    def _tensor(self, value: Any) -> Json | None:
        if not self._describer.is_tensor(value):
            return None
        self._count += 1
        self._results[self._count] = value
        self._results.pop(self._count - _RESULTS_KEPT, None)
        return {**self._describer.describe(value), "result": self._count}

    def _at(self, path: list[str], frame: int) -> Any:
        value = self._names(self._frame(frame)).get(path[0], _MISSING)
        for name in path[1:]:
            value = dict(self._describer.members(value)).get(name, _MISSING)
        if value is _MISSING:
            raise TensorstepError(f"There is no {'.'.join(path)} here.")
        return value

    def _stack(self) -> list[tuple[FrameType, int]]:
        if self.traceback is None:
            return [(each, each.f_lineno) for each in users_frames()]
        return [each for each in _unwound(self.traceback) if is_users(each[0].f_code.co_filename)][::-1]

    def _frame(self, number: int) -> FrameType:
        if not (stack := self._stack()):
            raise TensorstepError("No code of yours is running: the script has not begun, or has ended.")
        return stack[min(number, len(stack) - 1)][0]

    def _names(self, frame: FrameType) -> dict[str, Any]:
        return {**frame.f_globals, **self._op_names(), **frame.f_locals}

    def _op_names(self) -> dict[str, Any]:
        guilty, at_hand = self._agent.guilty, self._agent.at_hand
        if guilty is not None and (at_hand is None or at_hand.node is not guilty.node):
            named = guilty.named if self._has_returned(guilty.node) else {}
            return {**named, INPUTS: tuple(guilty.inputs), OUTPUT: guilty.output}
        return (
            {}
            if at_hand is None
            else {INPUTS: tuple(at_hand.inputs), OUTPUT: next(iter(at_hand.outputs), None)}
        )

    def _has_returned(self, node: Node) -> bool:
        running = {(each.f_code.co_filename, each.f_code.co_name) for each, _ in self._stack()}
        frames = (user_stack([(file, 1, function)]) for file, function in running)
        return bool(node.stack) and all(
            (each[0].file, each[0].function) != (node.stack[0].file, node.stack[0].function)
            for each in frames
            if each
        )

    def _note(self) -> str:
        names, guilty = self._op_names(), self._agent.guilty
        if not names:
            return ""
        if guilty is None or names[OUTPUT] is not guilty.output:
            return f"The paused op's tensors are {INPUTS} and {OUTPUT}. Assign to {OUTPUT} to replace its result."
        kept = f"The guilty op's tensors are kept as {INPUTS} and {OUTPUT}"
        if not self._has_returned(guilty.node):
            return f"{kept}."
        others = f", and so are copies of {', '.join(guilty.named)}" if guilty.named else ""
        return f"{guilty.node.stack[0].function}() has returned. {kept}{others}."

    def _replace_output(self, value: Any) -> None:
        at_hand, framework = self._agent.at_hand, self._framework()
        if (
            framework is None
            or at_hand is None
            or not at_hand.outputs
            or self._op_names()[OUTPUT] is not at_hand.outputs[0]
        ):
            raise TensorstepError(
                "Only the result of the op that has just run can be replaced: restart, and pause there."
            )
        framework.overwrite(at_hand.outputs[0], value)
        self._agent.show(self._agent.latest_place(at_hand.node), at_hand.outputs[0])


def _unwound(traceback: TracebackType | None) -> Iterator[tuple[FrameType, int]]:
    while traceback is not None:
        yield traceback.tb_frame, traceback.tb_lineno
        traceback = traceback.tb_next


def _assign(frame: FrameType, values: dict[str, Any]) -> None:
    own, code = frame.f_locals, frame.f_code
    for name, value in values.items():
        is_global = (
            name in frame.f_globals and name not in own and name not in (*code.co_varnames, *code.co_cellvars)
        )
        (frame.f_globals if is_global else own)[name] = value
    if sys.version_info < (3, 13):  # until then, `f_locals` is a copy
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
