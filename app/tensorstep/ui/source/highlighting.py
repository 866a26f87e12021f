"""Read the part of a source file around a line, and split it into coloured runs. Not for the GUI thread."""

from __future__ import annotations

import os
import stat
import tokenize
from functools import lru_cache
from typing import NamedTuple

from tensorstep.graph.model import Frame

_LARGEST_FILE = 2 << 20
_LINES_AROUND, _LONGEST_LINE = 1500, 400

Line = list[tuple[str, str]]
"""Runs of text, each with the name of one of the theme's colours."""


class HighlightedSource(NamedTuple):
    first: int
    """The number of the first line."""
    lines: list[Line]
    remark: str = ""


def listing_of(frame: Frame, cell: str | None = None) -> HighlightedSource:
    """`cell` is the source of the frame's notebook cell. Where a file cannot be shown, the one line that was recorded."""
    if cell is not None:
        return _around(frame.line, _coloured(cell[:_LARGEST_FILE]))
    name, recorded = os.path.basename(frame.file), [[(frame.code, "text")]]
    try:
        about = os.stat(frame.file)
        if not stat.S_ISREG(about.st_mode) or about.st_size > _LARGEST_FILE:
            return HighlightedSource(
                frame.line, recorded, f"{name} is not a file of up to 2 MiB; this is the line that ran."
            )
        lines = _coloured_file(frame.file, about.st_mtime_ns, about.st_size)
    except (OSError, SyntaxError, ValueError):
        return HighlightedSource(
            frame.line, recorded, f"{name} cannot be read here; this is the line that ran."
        )
    now = "".join(text for text, _ in lines[frame.line - 1]) if 0 < frame.line <= len(lines) else None
    if frame.line and (now is None or not now.strip().startswith(frame.code)):
        return HighlightedSource(
            frame.line, recorded, f"{name} has changed since the run; this is the line that ran."
        )
    return _around(frame.line, lines)


def _around(line: int, lines: list[Line]) -> HighlightedSource:
    start = max(line - 1 - _LINES_AROUND, 0)
    return HighlightedSource(start + 1, lines[start : line + _LINES_AROUND])


@lru_cache(maxsize=8)
def _coloured_file(path: str, *_version: int) -> list[Line]:
    with tokenize.open(path) as file:
        return _coloured(file.read())


def _coloured(source: str) -> list[Line]:
    from pygments.lexers.python import PythonLexer
    from pygments.token import Comment, Keyword, Name, Number, Operator, String

    tones = {
        Comment: "muted", Keyword: "accent", Operator.Word: "accent", String: "current", Number: "hit",
        Name.Builtin: "accent", Name.Decorator: "hit", Name.Function: "origin", Name.Class: "origin",
    }  # fmt: skip
    lines: list[Line] = [[]]
    room = _LONGEST_LINE
    for kind, text in PythonLexer(stripnl=False).get_tokens(source):
        tone = next((tone for family, tone in tones.items() if kind in family), "text")
        for number, part in enumerate(text.split("\n")):
            if number:
                lines.append([])
                room = _LONGEST_LINE
            if part and room > 0:
                # Qt would start a new line at these, and the numbers would slip.
                lines[-1].append((part[:room].replace("\u2028", " ").replace("\u2029", " "), tone))
                room -= len(part)
    return lines[:-1]
