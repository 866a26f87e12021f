"""What each line of a source file made in a step."""

from __future__ import annotations

from typing import NamedTuple

from tensorstep.graph.model import Port, Program, shape_text
from tensorstep.queries.text import number_text
from tensorstep.recording.recording import Reading, Recording

_LOOKED_AT = 8


class LineValue(NamedTuple):
    nodes: tuple[int, ...]
    text: str
    """The shape and the range of the line's last result. Empty if it made none in this step."""
    is_bad: bool


def users_files(program: Program) -> list[str]:
    return list(dict.fromkeys(frame.file for node in program.nodes for frame in node.stack))


def line_values(recording: Recording, file: str, step: int) -> dict[int, LineValue]:
    """A line that calls a function of the user's counts as having made what that made."""
    by_line: dict[int, list[int]] = {}
    for node in recording.program.nodes[:]:
        if node.kind == "op" and node.phase in ("data", "forward") and node.outputs:
            for line in {frame.line for frame in node.stack if frame.file == file}:
                by_line.setdefault(line, []).append(node.id)
    found = {}
    for line, nodes in by_line.items():
        readings = (recording.reading(Port(each), step) for each in reversed(nodes[-_LOOKED_AT:]))
        last = next((each for each in readings if each and each.place.step == step), None)
        found[line] = LineValue(
            tuple(nodes), _text(last) if last else "", bool(last and not last.stats.finite)
        )
    return found


def _text(reading: Reading) -> str:
    stats, shape = reading.stats, shape_text(reading.shape)
    faults = [f"{count:,} {name}" for name, count in (("NaN", stats.nan), ("Inf", stats.inf)) if count]
    if faults or stats.min != stats.min:
        return " ".join([shape, *faults])
    low, high = number_text(stats.min, 3), number_text(stats.max, 3)
    return low if stats.size == 1 else f"{shape} [{low}, {high}]"
