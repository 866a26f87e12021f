"""How the `check` processes of one job on one machine keep in touch: each keeps a note in a common folder."""

from __future__ import annotations

import contextlib
import json
import platform
import time
from dataclasses import dataclass, replace
from enum import IntEnum

import psutil

from tensorstep.errors import TensorstepError
from tensorstep.paths import own_folder
from tensorstep.recording.schema import cause
from tensorstep.session.ranks import rank_file
from tensorstep.session.whole_file import replacing
from tensorstep.wire.launch import Launch, Record
from tensorstep.wire.ranks import ranks_on_this_machine

POLL_SECONDS = 0.05
_SECONDS_TO_TURN_UP = 10


class Stage(IntEnum):
    RUNNING = 0
    HALTED = 1
    """It needs nothing more from the others."""
    LEAVING = 2
    """It is about to end its target, which breaks the others' connections."""
    RECORDED = 3
    GONE = 4


@dataclass(frozen=True)
class Note(Record):
    pid: int
    stage: int = Stage.RUNNING
    stop_after: int | None = None
    """All ranks are to stop once they have completed this many steps."""


class Crew:
    def __init__(self, launch: Launch) -> None:
        self.rank = launch.rank or 0
        self.folder = own_folder("state") / "jobs" / f"{platform.node()}-{launch.job}"
        self._others = [rank for rank in ranks_on_this_machine(launch) if rank != self.rank]
        self.spans_machines = len(self._others) + 1 < launch.ranks
        self._own = Note(psutil.Process().pid)
        self._seen: dict[int, Note] = {}
        self._joined = time.monotonic()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TensorstepError(f"Cannot make the folder {self.folder}: {cause(error)}.") from None
        self._write()

    def post(self, stage: Stage = Stage.RUNNING, stop_after: int | None = None) -> None:
        own = self._own
        self._own = Note(
            own.pid, max(own.stage, stage), stop_after if own.stop_after is None else own.stop_after
        )
        if self._own != own:
            # On a full disk the others still see this process end.
            with contextlib.suppress(TensorstepError):
                self._write()

    def notes(self) -> dict[int, Note]:
        """The others'. One whose writer was never seen alive is left from an earlier job."""
        for rank in self._others:
            path, last = self.folder / f"{rank}.json", self._seen.get(rank)
            with contextlib.suppress(OSError, ValueError, TypeError):
                note = Note.from_json(json.loads(path.read_bytes()))
                if _runs_since(note.pid, path.stat().st_mtime) if last is None else note.pid == last.pid:
                    self._seen[rank] = last = note
            if last is not None and not _runs_since(last.pid, time.time()):
                killed = last.stage < Stage.RECORDED
                self._seen[rank] = replace(
                    last, stage=Stage.GONE, stop_after=0 if killed else last.stop_after
                )
        return dict(self._seen)

    def stop_after(self) -> int | None:
        wishes = [note.stop_after for note in (self._own, *self.notes().values())]
        return min((each for each in wishes if each is not None), default=None)

    def wait_for(self, stage: Stage, seconds: float = float("inf")) -> None:
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            notes = self.notes()
            awaited = len(notes) < len(self._others) and now < self._joined + _SECONDS_TO_TURN_UP
            if not awaited and all(note.stage >= stage for note in notes.values()):
                return
            time.sleep(POLL_SECONDS)

    def wait_for_report(self) -> None:
        """A launcher ends all ranks when one exits with a finding, so none goes before the first has spoken."""
        while (notes := self.notes()) and min(notes) < self.rank and notes[min(notes)].stage < Stage.GONE:
            time.sleep(POLL_SECONDS)

    def leave(self) -> None:
        with contextlib.suppress(OSError):
            rank_file(self.folder, self.rank).unlink(missing_ok=True)
            (self.folder / f"{self.rank}.json").unlink()
            self.folder.rmdir()

    def _write(self) -> None:
        with replacing(self.folder / f"{self.rank}.json") as file:
            file.write(json.dumps(self._own.to_json()).encode())


def _runs_since(pid: int, moment: float) -> bool:
    try:
        process = psutil.Process(pid)
        return bool(process.create_time() <= moment + 2 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
