"""NumPy's slice syntax, parsed and never evaluated, and the two-dimensional cut that a grid can show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tensorstep.errors import TensorstepError

Part = int | range
"""What is chosen of one dimension. Positions count from 0 and lie inside it."""

_NUMBER = re.compile(r"[+-]?\s*[0-9]{1,30}")
_ELLIPSIS = "..."


def parse(text: str, shape: Sequence[int]) -> tuple[Part, ...]:
    """One part per dimension, choosing what NumPy would. The brackets are optional."""
    body = text.replace("−", "-").replace("…", _ELLIPSIS).strip()
    if body.startswith("[") != body.endswith("]"):
        raise TensorstepError("The slice has a bracket without its partner.")
    body = body[1:-1].strip() if body.startswith("[") else body
    words = [word.strip() for word in body.removesuffix(",").split(",")] if body else []
    if words.count(_ELLIPSIS) > 1:
        raise TensorstepError("A slice can have only one ellipsis (...).")
    given = len(words) - words.count(_ELLIPSIS)
    if given > len(shape):
        raise TensorstepError(
            f"The slice has {given} {'index' if given == 1 else 'indices'}, "
            f"but the tensor has {len(shape)} dimension{'' if len(shape) == 1 else 's'}."
        )
    gap = words.index(_ELLIPSIS) if _ELLIPSIS in words else len(words)
    words[gap : gap + 1] = [":"] * (len(shape) - given)
    return tuple(_part(word, axis, size) for axis, (word, size) in enumerate(zip(words, shape)))


def _part(word: str, axis: int, size: int) -> Part:
    pieces = [piece.strip() for piece in word.split(":")]
    if not word:
        raise TensorstepError(f"Dimension {axis} has no index: write a number, or : for all of it.")
    if len(pieces) > 3 or not all(_NUMBER.fullmatch(piece) for piece in pieces if piece):
        raise TensorstepError(f"“{word[:40]}” is neither a whole number nor a range such as 1:9:2.")
    numbers = [int("".join(piece.split())) if piece else None for piece in pieces]
    if len(numbers) == 1 and (position := numbers[0]) is not None:
        if not -size <= position < size:
            raise TensorstepError(f"Index {position} is outside dimension {axis}, whose size is {size}.")
        return position % size
    if numbers[2:] == [0]:
        raise TensorstepError("The step of a range cannot be 0.")
    return range(size)[slice(*numbers)]


def bounds(part: range) -> tuple[int, int | None, int]:
    """The start, stop and step of the slice that chooses these positions."""
    if len(part) < 2:
        return (part[0], part[0] + 1, 1) if part else (0, 0, 1)
    stop = part[-1] + (1 if part.step > 0 else -1)
    return part.start, stop if stop >= 0 else None, part.step


def text_of(parts: Sequence[Part], shape: Sequence[int]) -> str:
    return f"[{', '.join(_part_text(part, size) for part, size in zip(parts, shape))}]"


def _part_text(part: Part, size: int) -> str:
    if isinstance(part, int):
        return str(part)
    start, stop, step = bounds(part)
    first = "" if start == (0 if step > 0 else size - 1) else start
    last = "" if stop is None or not 0 <= start + len(part) * step < size else stop
    return f"{first}:{last}" + ("" if step == 1 else f":{step}")


class Plane(NamedTuple):
    """A choice with at most two ranges: the first runs down the rows, and the second across the columns."""

    parts: tuple[Part, ...]

    @classmethod
    def of(cls, parts: Sequence[Part]) -> Plane:
        """Keeps the last two ranges, preferring those longer than 1. The others get their first position."""
        ranges = {axis: part for axis, part in enumerate(parts) if isinstance(part, range)}
        by_need = sorted(ranges, key=lambda axis: (not ranges[axis], len(ranges[axis]) > 1, axis))
        fixed = {axis: max(ranges[axis].start, 0) for axis in by_need[:-2]}
        return cls(tuple(fixed.get(axis, part) for axis, part in enumerate(parts)))

    @property
    def axes(self) -> list[int]:
        return [axis for axis, part in enumerate(self.parts) if isinstance(part, range)]

    @property
    def rows(self) -> range:
        return self._ranges()[0]

    @property
    def columns(self) -> range:
        return self._ranges()[1]

    def _ranges(self) -> list[range]:
        return [*(part for part in self.parts if isinstance(part, range)), range(1), range(1)]

    def cut(self, rows: slice = slice(None), columns: slice = slice(None)) -> list[int | tuple]:
        """What to ask `watch.views` for, to get these rows and columns."""
        cuts = iter((rows, columns))
        return [part if isinstance(part, int) else bounds(part[next(cuts)]) for part in self.parts]

    def position(self, row: int, column: int) -> tuple[int, ...]:
        """The tensor's index of a cell."""
        cell = iter((row, column))
        return tuple(part if isinstance(part, int) else part[next(cell)] for part in self.parts)

    def reveal(self, position: Sequence[int], shape: Sequence[int]) -> tuple[Plane, int, int]:
        """The nearest plane that holds this index, with its row and column there."""
        parts = tuple(
            at if isinstance(part, int) else part if at in part else range(size)
            for part, at, size in zip(self.parts, position, shape)
        )
        cell = [*(part.index(at) for part, at in zip(parts, position) if isinstance(part, range)), 0, 0]
        return Plane(parts), cell[0], cell[1]
