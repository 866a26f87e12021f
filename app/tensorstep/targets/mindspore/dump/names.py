"""What the name of a tensor's file says."""

from __future__ import annotations

import re
from typing import NamedTuple

# An op's name may hold dots, so the numbers are found from the right.
_FILE = re.compile(
    r"([^.]+)\.(.+)\.\d+\.\d+\.(\d{1,30})\.(input|output)\.(\d{1,4})\.([^.]+)(?:\.([^.]+))?\.npy", re.ASCII
)
_SEPARATORS = str.maketrans("./\\", "___")
_SERIAL = re.compile(r"-op\d+$")


class Label(NamedTuple):
    """Whose tensor a file, or a row of statistics, holds."""

    op: str
    name: str
    time: int
    is_input: bool
    slot: int
    layout: str = "DefaultFormat"
    dtype: str = ""


def parse_name(file: str) -> Label | None:
    found = _FILE.fullmatch(file)
    if found is None:
        return None
    op, name, time, side, slot, layout, dtype = found.groups("")
    return Label(op, name, int(time), side == "input", int(slot), layout, dtype.lower())


def spellings(name: str) -> set[str]:
    """How files may spell a node's name: 2.0 keeps its last part, and 2.10 all, with underscores."""
    last = name.rpartition("/")[2]
    return {last, last.translate(_SEPARATORS), name, name.replace("/", "_"), name.translate(_SEPARATORS)}


def without_serial(name: str) -> str:
    return _SERIAL.sub("", name)
