"""Printing. Names come from users' files, so they never act on the terminal."""

from __future__ import annotations

import json
import sys
from enum import IntEnum
from typing import IO, Any

from tensorstep.graph.model import Program
from tensorstep.wire.channel import strict_json

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


class Exit(IntEnum):
    NOTHING_FOUND = 0
    FINDING = 1
    BAD_INPUT = 2
    TARGET_FAILED = 3


class TargetFailed(Exception):
    """The target raised or died before a command had what it needed."""


def say(text: str = "", file: IO[str] | None = None) -> None:
    print(text.translate(_CONTROLS), file=file or sys.stdout, flush=True)


def say_json(report: dict[str, Any]) -> None:
    print(json.dumps(strict_json(report), indent=2, allow_nan=False))


def place_json(
    program: Program, step: int, node: int | None, slot: int | None = 0, rank: int = 0
) -> dict[str, Any]:
    found = None if node is None else program.nodes[node]
    frame = found.stack[0] if found and found.stack else None
    return {
        "step": max(step, 0),
        "phase": found and found.phase,
        "rank": rank,
        "node": found and found.name,
        "op": found and found.op,
        "slot": slot if found else None,
        "file": frame and frame.file,
        "line": frame and frame.line,
    }
