"""What a recording says of the run that it holds."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tensorstep.errors import TensorstepError
from tensorstep.recording.rank_files import choose_rank
from tensorstep.recording.recording import Recording
from tensorstep.session.recorder import PROGRESS
from tensorstep.session.state import State, Status
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import FAULTS, StopReason
from tensorstep.wire.launch import Launch, TargetInfo


class RecordedRun(NamedTuple):
    launch: Launch
    info: TargetInfo
    status: Status
    watchpoints: list[Watchpoint]


def read_run(recording: Recording, path: Path, asked: Launch) -> RecordedRun:
    try:
        launch = Launch.from_json(recording.meta("launch", {}))
        choose_rank(asked, {launch.rank or 0: str(path)})
        progress = {key: recording.meta("progress", {})[key] for key in PROGRESS}
        info = TargetInfo.from_json(recording.meta("info", {}))
        faults = recording.findings(*FAULTS)
        return RecordedRun(
            replace(launch, target=asked.target, command=[], ignore=asked.ignore, strict=asked.strict),
            replace(info, steps=progress["begun"], capabilities=[], cannot_run=""),
            Status(
                State.RECORDED,
                reason=StopReason.OPENED,
                focus=faults[0].place if faults else None,
                **progress,
            ),
            [Watchpoint.from_json(each) for each in recording.meta("watchpoints", [])],
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise TensorstepError(
            f"{path.name} holds no run: it is damaged, or its target never opened."
        ) from None
