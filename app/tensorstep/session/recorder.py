"""Put what a target reports into the recording."""

from __future__ import annotations

import codecs
import os
from typing import IO, TYPE_CHECKING, Any

from tensorstep.errors import TensorstepError
from tensorstep.session.state import State
from tensorstep.wire.channel import Message
from tensorstep.wire.events import Finding, Hit, Place
from tensorstep.wire.launch import TargetInfo

if TYPE_CHECKING:
    from tensorstep.session.session import Session

PROGRESS = ("step", "begun", "completed", "current")


def take_nodes(session: Session, message: Message) -> None:
    with session.recording.writing():
        session.recording.add_nodes(message)
    session.on_change("nodes")


def take_value(session: Session, message: Message, data: bytes) -> None:
    with session.recording.writing():
        session.recording.add_value(
            Place(*message["place"]), message, data, message["priority"], session.launch.budget
        )


def take_batch(session: Session, batch: Message, rows: bytes) -> dict[str, Any]:
    """Returns what has changed about the run's status."""
    recording = session.recording
    findings = [session.filter_finding(Finding.from_json(each)) for each in batch["findings"]]
    progress = {key: batch[key] for key in PROGRESS}
    with recording.writing():
        recording.add_rows(rows, batch.get("specs", ()))
        if batch["hits"]:
            hits = [Hit(Place(*place), *rest) for place, *rest in batch["hits"]]
            recording.add_hits(hits, session.watchpoints.ever)
        for finding in findings:
            recording.add_finding(finding)
        if "info" in batch:
            recording.set_meta("info", batch["info"])
            session.info = TargetInfo.from_json(batch["info"])
        recording.set_meta("progress", progress)
    if batch["hits"] or any(each.kind in ("origin", "error") for each in findings):
        session.unsaved_findings = True
    for topic, news in (("rows", rows), ("hits", batch["hits"]), ("findings", findings)):
        if news:
            session.on_change(topic)
    if batch.get("skipped"):
        return {}
    progress["occurrence"] = batch["occurrence"]
    if "state" in batch:
        failures = [each.explanation for each in findings if each.kind in ("error", "refused")]
        focus = Place(*batch["focus"]) if batch["focus"] else None
        progress.update(
            state=State(batch["state"]), reason=batch["reason"], focus=focus, message=" ".join(failures)
        )
    return progress


def take_output(session: Session, pipe: IO[bytes]) -> None:
    """Until the target closes its end."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with pipe:
        while data := os.read(pipe.fileno(), 1 << 14):
            try:
                with session.recording.writing():
                    session.recording.add_output(decoder.decode(data))
            except TensorstepError:
                continue  # the target must not block on a full pipe
            session.on_change("output")
