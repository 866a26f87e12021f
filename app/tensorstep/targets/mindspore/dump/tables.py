"""A dump's CSV files, also as a spreadsheet or an editor has saved them again."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from tensorstep.errors import TensorstepError
from tensorstep.system.files import decode_text
from tensorstep.system.wrong_file_types import refuse_pointer
from tensorstep.targets.mindspore.dump.names import Label
from tensorstep.targets.mindspore.dump.tensors import Summary
from tensorstep.targets.mindspore.file_types import reading
from tensorstep.watch.stats import Stats

Tell = Callable[[str], None]
"""Takes a sentence on what is damaged or missing."""

_HEADER = re.compile(r'op type"? *([,;\t]) *"?op name', re.IGNORECASE)
_NEEDED = ("op type", "op name", "io", "slot", "shape")
_BLANKS = ("", "null", "n/a", "none")


def read_rows(path: Path) -> list[list[str]]:
    return [row for _, row in _rows(path, _text(path), ",")]


def read_statistics(path: Path, tell: Tell) -> Iterator[tuple[Label, Summary]]:
    text = _text(path)
    delimiter = found[1] if (found := _HEADER.search(text)) else ","
    rows = _rows(path, text, delimiter)
    lowered = ([cell.lower().replace("input/output", "io") for cell in row] for _, row in rows)
    header = next((row for row in lowered if set(_NEEDED) <= set(row)), None)
    if header is None:
        raise TensorstepError(
            f"{path} is damaged: it has no header with Op Type, Op Name, IO, Slot and Shape."
        )
    while not header[-1]:
        header.pop()
    damaged = []
    for line, row in rows:
        if [cell.lower() for cell in row[:2]] == header[:2]:
            continue
        try:
            if len(row) < len(header) or any(row[len(header) :]):
                raise ValueError
            yield _entry(dict(zip(header, row)), decimal_comma=delimiter == ";")
        except (ValueError, OverflowError):
            damaged.append(line)
    if damaged:
        more = f" and {len(damaged) - 1:,} more" if damaged[1:] else ""
        tell(f"{path} is damaged in line {damaged[0]:,}{more}, which is left out.")


def _text(path: Path) -> str:
    with reading(path) as file:
        data = file.read()
    refuse_pointer(str(path), data)
    return decode_text(data, str(path), "replace")


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise TensorstepError(f"{path} is damaged in line {reader.line_num:,}: {error}.") from None


def _entry(row: dict[str, str], decimal_comma: bool) -> tuple[Label, Summary]:
    def number(column: str) -> float | None:
        cell = row.get(column, "").lower()
        if cell in _BLANKS:
            return None
        cell = {"true": "1", "false": "0"}.get(cell, cell)
        return float(cell.replace(",", ".") if decimal_comma else cell)

    def count(column: str) -> int | None:
        if (value := number(column)) is not None and not (0 <= value < 2**62 and value.is_integer()):
            raise ValueError
        return None if value is None else int(value)

    side, slot = row["io"].lower(), count("slot")
    shape = tuple(map(int, re.findall(r"\d+", row["shape"])))
    if side not in ("input", "output") or slot is None or (size := math.prod(shape)) >= 2**62:
        raise ValueError
    low, high, mean, norm = (number(f"{name} value") for name in ("min", "max", "avg", "l2norm"))
    nan, posinf, neginf = (count(f"{name} count") for name in ("nan", "positive inf", "negative inf"))
    zeros, negatives = (
        count("zero count"),
        count("negative zero count"),
    )  # the latter counts values below zero
    is_counted = None not in (nan, posinf, neginf)
    if nan is None:
        # The mean of +Inf and −Inf is NaN too.
        indicators = (low, high, norm) if (low, high) == (-math.inf, math.inf) else (low, high, norm, mean)
        nan = int(size > 0 and any(each != each for each in indicators))
    posinf = int(size > 0 and high == math.inf) if posinf is None else posinf
    neginf = int(size > 0 and low == -math.inf) if neginf is None else neginf
    low, high, mean = (
        each if each is not None and math.isfinite(each) and nan + posinf + neginf < size else math.nan
        for each in (low, high, mean)
    )
    if zeros is None:
        zeros = size if low == high == 0 else 0 if low > 0 or high < 0 else None
    if negatives is None:
        negatives = size if high < 0 else int(low < 0)
    abs_mean = abs(mean) if low >= 0 or high <= 0 else math.nan
    stats = Stats(size, low, high, mean, abs_mean, zeros or 0, negatives, nan, posinf, neginf)
    label = Label(row["op type"], row["op name"], count("timestamp") or 0, side == "input", slot)
    return label, Summary(
        row.get("data type", "").lower() or "?", shape, stats, is_counted, zeros is not None
    )
