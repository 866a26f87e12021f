"""How the `check` processes of one job on one machine keep in touch: each keeps a status file in a common folder."""

from __future__ import annotations

import contextlib
import json
import platform
import time
from dataclasses import dataclass, replace
from enum import IntEnum

import psutil

from tensorstep.errors import TensorstepError
from tensorstep.recording.rank_files import rank_file
from tensorstep.system.files import error_text, replacing
from tensorstep.system.paths import own_folder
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
class PeerStatus(Record):
    pid: int
    stage: int = Stage.RUNNING
    stop_after: int | None = None
    """All ranks are to stop once they have completed this many steps."""


class Peers:
    def __init__(self, launch: Launch) -> None:
        self.rank = launch.rank or 0
        self.folder = own_folder("state") / "jobs" / f"{platform.node()}-{launch.job}"
        self._others = [rank for rank in ranks_on_this_machine(launch) if rank != self.rank]
        self.spans_machines = len(self._others) + 1 < launch.ranks
        self._own = PeerStatus(psutil.Process().pid)
        self._seen: dict[int, PeerStatus] = {}
        self._joined = time.monotonic()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TensorstepError(f"Cannot make the folder {self.folder}: {error_text(error)}.") from None
        self._write()

    def post(self, stage: Stage = Stage.RUNNING, stop_after: int | None = None) -> None:
        own = self._own
        self._own = PeerStatus(
            own.pid, max(own.stage, stage), stop_after if own.stop_after is None else own.stop_after
        )
        if self._own != own:
            # On a full disk the others still see this process end.
            with contextlib.suppress(TensorstepError):
                self._write()

    def statuses(self) -> dict[int, PeerStatus]:
        """The others'. One whose writer was never seen alive is left from an earlier job."""
        for rank in self._others:
            path, last = self.folder / f"{rank}.json", self._seen.get(rank)
            with contextlib.suppress(OSError, ValueError, TypeError):
                status = PeerStatus.from_json(json.loads(path.read_bytes()))
                if _runs_since(status.pid, path.stat().st_mtime) if last is None else status.pid == last.pid:
                    self._seen[rank] = last = status
            if last is not None and not _runs_since(last.pid, time.time()):
                killed = last.stage < Stage.RECORDED
                self._seen[rank] = replace(
                    last, stage=Stage.GONE, stop_after=0 if killed else last.stop_after
                )
        return dict(self._seen)

    def stop_after(self) -> int | None:
        wishes = [status.stop_after for status in (self._own, *self.statuses().values())]
        return min((each for each in wishes if each is not None), default=None)

    def wait_for(self, stage: Stage, seconds: float = float("inf")) -> None:
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            statuses = self.statuses()
            awaited = len(statuses) < len(self._others) and now < self._joined + _SECONDS_TO_TURN_UP
            if not awaited and all(status.stage >= stage for status in statuses.values()):
                return
            time.sleep(POLL_SECONDS)

    def wait_for_report(self) -> None:
        """A launcher ends all ranks when one exits with a finding, so none goes before the first has spoken."""
        while (
            (statuses := self.statuses())
            and min(statuses) < self.rank
            and statuses[min(statuses)].stage < Stage.GONE
        ):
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
