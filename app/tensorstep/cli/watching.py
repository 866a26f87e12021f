"""The watchpoints that `--watch`, `--watch-file` and `--recommended` ask for."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tensorstep.cli.output import say
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.session.recheck import recheck
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.watch.recommended import recommended
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Launch


class Watching:
    """Reads its texts and files at once, so that a typo is refused before the target is opened."""

    def __init__(self, texts: Iterable[str] | None, files: Iterable[Path] | None, recommend: bool) -> None:
        self._typed = {text: Watchpoint.parse(text) for text in texts or ()}
        self._loaded = {path: _load(path) for path in files or ()}
        self._recommend = recommend

    def apply(self, session: Session) -> None:
        """A recording cannot run, so it is rechecked under what is new."""
        added = session.watchpoints.add_missing(self.chosen(session.program, session.launch))
        if added and session.status.state is State.RECORDED:
            say(recheck(session).text, sys.stderr)

    def chosen(self, program: Program, launch: Launch) -> list[Watchpoint]:
        """Numbered from 1. Whether they match any node can be told only if the program has its nodes."""
        if program.nodes:
            self._check_matches(program)
        listed = [*self._typed.values(), *(each for loaded in self._loaded.values() for each in loaded)]
        if self._recommend:
            offered = recommended(program, launch.guard and not launch.from_step, launch.is_users_code)
            listed += [each for each in offered if not any(map(each.same_as, listed))]
        return [replace(each, id=number) for number, each in enumerate(listed, 1)]

    def unmatched(self, sessions: Iterable[Session]) -> list[str]:
        """Notes for the end of a run, since a graph that grows had no nodes to check them against at its start."""
        ran = [each for each in sessions if each.info.grows and each.status.state is not State.RECORDED]
        programs = [each.program for each in ran]
        if not programs:
            return []
        named = {f"The watchpoint '{text}'": each for text, each in self._typed.items()}
        for path, loaded in self._loaded.items():
            named |= {f"Watchpoint {number} of {path.name}": each for number, each in enumerate(loaded, 1)}
        if all(each.launch.guard and each.info.untraced and len(each.info.untraced[-1]) == 1 for each in ran):
            # The guard, which is still on, has said that it shows no ops.
            named = {name: each for name, each in named.items() if not each.needs_tracing(programs[0])}
        return [
            f"{name} matched no node that ran."
            for name, each in named.items()
            if not any(map(each.covers_any, programs))
        ]

    def _check_matches(self, program: Program) -> None:
        for text, watchpoint in self._typed.items():
            if not watchpoint.covers_any(program):
                raise TensorstepError(f"The watchpoint '{text}' matches no node of this target.")
        # One file may serve several models, so a part of it that does not apply is only pointed out.
        for path, loaded in self._loaded.items():
            idle = [number for number, each in enumerate(loaded, 1) if not each.covers_any(program)]
            if len(idle) == len(loaded):
                raise TensorstepError(f"No watchpoint in {path.name} matches a node of this target.")
            for number in idle:
                say(f"{path.name}, watchpoint {number}: it matches no node of this target.", sys.stderr)


def _load(path: Path) -> list[Watchpoint]:
    from tensorstep.session.watchpoint_file import load_watchpoints

    return load_watchpoints(path)
