"""Printing. Names come from users' files, so they never act on the terminal."""

from __future__ import annotations

import json
import sys
from enum import IntEnum
from typing import IO, Any

from tensorstep.system.terminal import printable
from tensorstep.wire.channel import strict_json


class Exit(IntEnum):
    NOTHING_FOUND = 0
    FINDING = 1
    BAD_INPUT = 2
    TARGET_FAILED = 3
    CANNOT_TELL = 4
    """An error of Tensorstep's own, or nothing was found in a run that was not fully watched."""


def say(text: str = "", file: IO[str] | None = None) -> None:
    print(printable(text), file=file or sys.stdout, flush=True)


def say_json(report: dict[str, Any]) -> None:
    print(json.dumps(strict_json(report), indent=2, allow_nan=False))
