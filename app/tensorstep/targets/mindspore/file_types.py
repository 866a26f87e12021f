"""Which of MindSpore's files a path is, by its first bytes or else its name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from tensorstep.errors import TensorstepError
from tensorstep.targets.mindspore.records import HEADER_SIZE, declared_length

Kind = Literal["pipeline", "graph", "mindir", "events", "encrypted", "text"]

_HEAD = 64
_BEGINNINGS: dict[Kind, re.Pattern[bytes]] = {
    "encrypted": re.compile(rb"[\xd8-\xda]\x5e\x3a\x7f"),
    "mindir": re.compile(rb"\n[\x00-\x10][\d.]*\x12\tMindSpore"),
    "text": re.compile(rb"\s*# ?IR entry"),
}
_SUFFIXES: dict[str, Kind] = {".json": "pipeline", ".pb": "graph", ".mindir": "mindir", ".ir": "text"}
_EVENTS_NAME = re.compile(r"\.summary\.\d+.*_(ms|lineage)$", re.IGNORECASE)


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise TensorstepError(f"{path} cannot be read: {error.strerror}.") from None


def kind_of(path: Path) -> Kind | None:
    if not path.is_file():
        return None
    with reading(path) as file:
        head = file.read(_HEAD)
    for kind, beginning in _BEGINNINGS.items():
        if beginning.match(head):
            return kind
    if declared_length(head[:HEADER_SIZE]) is not None or _EVENTS_NAME.search(path.name):
        return "events"
    return _SUFFIXES.get(path.suffix.lower())


def event_files(folder: Path) -> list[Path]:
    """The summary and lineage files in a folder, newest first: their names tell when they were begun."""

    def begun(path: Path) -> tuple[list[int], str]:
        return [int(each) for each in re.findall(r"\.summary\.(\d+)", path.name.lower())], path.name

    found = (path for path in folder.glob("*") if _EVENTS_NAME.search(path.name) and path.is_file())
    return sorted(found, key=begun, reverse=True)


def is_summary_folder(path: Path) -> bool:
    """Summaries are often kept in folders named rank_N, as dumps are. Where there are both, the dump counts."""
    has_dump = any(path.glob("execution_order")) or any(path.glob("rank_*/execution_order"))
    return not has_dump and bool(summary_folders(path))


def summary_folders(folder: Path) -> list[Path]:
    """The folder itself if it holds a run's summary, or else the folders in it that do."""
    if event_files(folder):
        return [folder]
    return [each for each in sorted(folder.glob("*/")) if event_files(each)]
