"""Put what a target reports into the recording."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tensorstep.recording.recording import Recording
from tensorstep.system import log
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.channel import Message
from tensorstep.wire.events import Finding, FindingKind, Hit, Place
from tensorstep.wire.launch import TargetInfo

PROGRESS = ("step", "begun", "completed", "current")
RUNNING = "running"
"""The key that is true in a recording while its target runs, and stays so if the writer is killed."""


class Stored(NamedTuple):
    """What a batch has changed."""

    topics: list[str]
    findings: list[Finding]
    info: TargetInfo | None


class Recorder:
    """Stores each message as one transaction, on the thread that received it. It changes nothing else."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._value = bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def store_nodes(self, message: Message) -> None:
        with self._recording.writing():
            self._recording.add_nodes(message)

    def store_value(self, message: Message, data: bytes, budget: int) -> None:
        """A large one comes in pieces, of which the last says what it is."""
        self._value += data
        if not message.get("more"):
            whole, self._value = self._value, bytearray()
            with self._recording.writing():
                self._recording.add_value(
                    Place(*message["place"]), message, whole, message["priority"], budget
                )

    def store_finding(self, finding: Finding) -> None:
        with self._recording.writing():
            self._recording.add_finding(finding)

    def store_output(self, data: bytes) -> None:
        with self._recording.writing():
            self._recording.add_output(self._decoder.decode(data))

    def store_batch(
        self,
        batch: Message,
        rows: bytes,
        watchpoints: Mapping[int, Watchpoint],
        filter_finding: Callable[[Finding], Finding],
    ) -> Stored:
        recording = self._recording
        findings = [filter_finding(_logged(Finding.from_json(each))) for each in batch["findings"]]
        with recording.writing():
            if batch.get("restarted"):
                recording.drop_later_steps()
            recording.add_rows(rows, batch.get("specs", ()))
            recording.add_links(batch.get("links", ()))
            if batch["hits"]:
                recording.add_hits([Hit(Place(*place), *rest) for place, *rest in batch["hits"]], watchpoints)
            for place, spike in batch.get("spikes", ()):
                recording.add_spike(Place(*place), spike)
            for finding in findings:
                recording.add_finding(finding)
            if "info" in batch:
                recording.set_meta("info", batch["info"])
            recording.set_meta("progress", {key: batch[key] for key in PROGRESS})
            if not batch.get("skipped"):
                recording.set_meta(RUNNING, "state" not in batch)
        news = {
            "rows": rows or "links" in batch or "restarted" in batch,
            "hits": batch["hits"],
            "findings": findings,
        }
        info = TargetInfo.from_json(batch["info"]) if "info" in batch else None
        return Stored([topic for topic, each in news.items() if each], findings, info)


def _logged(finding: Finding) -> Finding:
    """The target process may be on another machine, or lack what finds the log, so its errors are logged here."""
    if finding.kind is FindingKind.UNWATCHED and finding.details and log.write_target_error(finding.details):
        return replace(finding, explanation=f"{finding.explanation} The details are in {log.log_path()}")
    return finding
