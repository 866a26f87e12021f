"""One repair: the two models in a process of their own, which builds and measures each attempt."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tensorstep.analysis.jobs import Progress, quiet, run_job
from tensorstep.analysis.repair.search import Search
from tensorstep.analysis.task import Task
from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.queries.text import count_text
from tensorstep.system.files import refuse_to_overwrite, writable_folder
from tensorstep.watch.mismatch import percent_text
from tensorstep.wire.launch import Launch

_SHARE_FOR_OPENING = 0.1


@dataclass
class Attempt:
    restored: list[str]
    """As A names them."""
    exclude: list[str]
    """The same for a converter's `nodes_to_exclude` or `node_block_list`, which may need a few more."""
    plain_error: float
    error: float
    """The same, unless ONNX Runtime hides what float16 does."""
    size: int
    ops: frozenset[int] = field(default_factory=frozenset)

    @property
    def text(self) -> str:
        return f"{percent_text(self.error)} off at {megabytes(self.size)}"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.1f} kB"


def checked_goal(goal: float) -> float:
    if not 0 <= goal < math.inf:
        raise TensorstepError(f"The largest error must be a number from 0 up, such as 0.01, not {goal}.")
    return goal


class Repairer(Task):
    """Its methods block, so the window calls them on a worker thread."""

    def __init__(self, a: Launch, b: str, inputs: Sequence[str]) -> None:
        super().__init__()
        self._a, self._b, self._inputs = a, b, list(inputs)
        self.ops: list[tuple[str, str]] = []
        """The name and type of each op of A that B has lowered."""
        self.own_errors: dict[int, float] = {}
        self.attempts: list[Attempt] = []
        """The first is B as it is."""
        self.notes: list[str] = []
        self.size_of_a = 0

    def check_output(self, path: Path) -> None:
        refuse_to_overwrite(path, self._a.target, self._b, *self._inputs)
        if path.is_dir() or not path.parent.is_dir():
            raise TensorstepError(
                f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}."
            )
        writable_folder(path.parent)

    def begin(self, progress: Progress = quiet) -> None:
        for target in (self._a.target, self._b):
            if not target.lower().endswith(".onnx"):
                raise TensorstepError(f"{target} is not an .onnx model, and only those can be repaired.")
        folder = self.scratch()
        self._session = self.open(self._a)
        with self.noticing_death(self._session):
            answer = run_job(
                self._session,
                "repair",
                lambda share, doing: progress(share * _SHARE_FOR_OPENING, doing),
                other=self._b,
                inputs=self._inputs,
                folder=str(folder),
            )
        if "failed" in answer:
            raise TargetFailed(answer["failed"])
        self.ops, self.notes = [(name, op) for name, op in answer["ops"]], answer["notes"]
        self.attempts, self.size_of_a = [Attempt(**answer["before"])], answer["size_of_a"]

    def search(self, goal: float, progress: Progress = quiet) -> Attempt:
        def error_with(ops: frozenset[int]) -> float:
            error = self.attempt(ops).error
            enough = [each for each in self.attempts if each.error <= goal]
            best = min(enough, key=lambda each: len(each.restored), default=self.attempts[0])
            share = _SHARE_FOR_OPENING + (1 - _SHARE_FOR_OPENING) * min(search.share_done, 1)
            progress(share, f"So far {best.text}, with {count_text(len(best.restored), 'op')} restored")
            return error

        search = Search(len(self.ops), error_with)
        found = self.attempt(search.run(checked_goal(goal)))
        self.own_errors |= search.own_errors
        return found

    def attempt(self, ops: Collection[int]) -> Attempt:
        found = next((each for each in self.attempts if each.ops == frozenset(ops)), None)
        if found is None:
            self.attempts.append(found := self._ask("try_repair", ops))
        return found

    def save(self, ops: Collection[int], path: Path) -> Attempt:
        self.check_output(path)
        return self._ask("save_repair", ops, path=str(path.absolute()))

    def _ask(self, service: str, ops: Collection[int], **more: Any) -> Attempt:
        self.check_cancelled()
        with self.noticing_death(self._session):
            return Attempt(**self._session.call(service, ops=sorted(ops), **more), ops=frozenset(ops))

    def verdict(self, found: Attempt, goal: float) -> str:
        before, wanted = self.attempts[0], percent_text(goal)
        if not found.restored and found.error <= goal:
            return f"Nothing had to be restored: B is {before.text}, which is within {wanted}."
        done = (
            f"With {count_text(len(found.restored), 'op')} restored, B is {found.text}. It was {before.text}."
        )
        if found.error <= goal:
            return done
        whole = next((each for each in self.attempts if len(each.ops) == len(self.ops)), None)
        if whole is None or whole.error <= goal:
            return f"{done} That is not within {wanted}."
        why = "the rest comes from B's input and output types, or from changes other than precision"
        return f"{done} {wanted} is out of reach: {why}."
