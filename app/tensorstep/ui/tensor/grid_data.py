"""What a grid shows: how large it is, how a piece of it is fetched, and how a cell reads."""

from __future__ import annotations

import cmath
import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from tensorstep.queries.text import number_text
from tensorstep.session.tensor_export import exact_text, field_text
from tensorstep.ui.tensor.selection import ShownTensor
from tensorstep.ui.tensor.source import Source
from tensorstep.watch.slices import Plane
from tensorstep.watch.views import difference
from tensorstep.wire.events import Place

Tile = tuple[np.ndarray, ...]
"""Arrays of the same rows and columns."""


class Line(NamedTuple):
    """One line of a cell. The tone names a field of the theme's colours."""

    text: str
    tone: str = "text"


class GridData(Protocol):
    rows: range
    """The numbers at the side."""
    columns: int
    lines: int

    @property
    def characters(self) -> int: ...

    def heading(self, column: int) -> str: ...

    def fetch(self, source: Source, rows: slice, columns: slice) -> Tile: ...

    def cell(self, values: list[Any], column: int) -> list[Line]: ...

    def fields(self, values: list[Any], column: int) -> list[str]:
        """For the clipboard, without rounding."""


def value_text(value: Any, digits: int) -> str:
    if isinstance(value, (complex, np.complexfloating)):
        imaginary = number_text(float(value.imag), digits)
        return f"{number_text(float(value.real), digits)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"
    if isinstance(value, (float, np.floating)):
        return number_text(float(value), digits)
    return " ".join(exact_text(value)[:200].splitlines())


def tone_of(value: Any) -> str:
    if isinstance(value, (str, bytes)):
        return "text"
    if cmath.isnan(value):
        return "origin"
    return "hit" if cmath.isinf(value) else "text" if value else "muted"


class ValueData:
    """A plane of a tensor. In a comparison, a tile holds previous values, current ones and differences."""

    def __init__(self, tensor: ShownTensor, plane: Plane, digits: int) -> None:
        self.shown_tensor, self.plane, self.digits = tensor, plane, digits
        self.rows, self.columns = plane.rows, len(plane.columns)
        self.lines = 2 if tensor.comparison else 1

    @property
    def characters(self) -> int:
        tensor = self.shown_tensor
        width = {"f": self.digits + 6, "c": 2 * self.digits + 12, "b": 5}.get(tensor.kind, 20)
        if tensor.kind in "iu" and tensor.stats is not None and tensor.stats.size:
            summaries = [tensor.stats, *([tensor.comparison.stats] if tensor.comparison else [])]
            width = max(len(f"{end:.0f}") for each in summaries for end in (each.min, each.max))
        return max(2 * width + 2 if tensor.comparison else width, 4)

    def heading(self, column: int) -> str:
        return str(self.plane.columns[column]) if len(self.plane.axes) == 2 else "value"

    def fetch(self, source: Source, rows: slice, columns: slice) -> Tile:
        shape = len(self.plane.rows[rows]), len(self.plane.columns[columns])

        def read(place: Place) -> np.ndarray:
            _, values = source.view(place, view="slice", index=self.plane.cut(rows, columns))
            assert values is not None
            return values.reshape(shape)

        now, comparison = read(self.shown_tensor.place), self.shown_tensor.comparison
        if comparison is None:
            return (now,)
        before = read(comparison.place)
        change = difference(now, before, comparison.bound)
        if now.dtype.kind in "iub":
            change = np.where(change != 0, now.astype(object) - before.astype(object), 0)
        return before, now, change

    def cell(self, values: list[Any], column: int) -> list[Line]:
        texts = [value_text(value, self.digits) for value in values]
        if len(values) == 1:
            return [Line(texts[0], tone_of(values[0]))]
        change = tone_of(values[2])
        bad = [tone for tone in map(tone_of, values[1::-1]) if tone in ("origin", "hit")]
        said = f"Δ {texts[2]}" if self.shown_tensor.kind not in "SU" else "changed" if values[2] else "same"
        return [
            Line(f"{texts[0]} → {texts[1]}", bad[0] if bad else "text"),
            Line(said, "accent" if change == "text" else change),
        ]

    def fields(self, values: list[Any], column: int) -> list[str]:
        return [field_text(value) for value in values]


class ChannelData:
    """Statistics for each position along one dimension."""

    _HEADINGS = ("Min", "Max", "Mean", "Std", "Zeros", "NaN", "Inf")
    _ZEROS, _NAN = 4, 5

    def __init__(self, tensor: ShownTensor, axis: int, digits: int) -> None:
        assert tensor.shape is not None
        self.shown_tensor, self.axis, self.digits = tensor, axis, digits
        self.rows, self.columns, self.lines = range(tensor.shape[axis]), len(self._HEADINGS), 1
        self._each = math.prod(tensor.shape) // max(len(self.rows), 1)

    @property
    def characters(self) -> int:
        return max(self.digits + 6, 9)

    def heading(self, column: int) -> str:
        return self._HEADINGS[column]

    def fetch(self, source: Source, rows: slice, columns: slice) -> Tile:
        _, table = self.shown_tensor.ask(source, "channels", axis=self.axis, start=rows.start, stop=rows.stop)
        assert table is not None
        return (table[:, columns],)

    def cell(self, values: list[Any], column: int) -> list[Line]:
        value = float(values[0])
        if column < self._ZEROS:
            return [Line("–", "muted") if math.isnan(value) else Line(number_text(value, self.digits))]
        if not value:
            return [Line("0", "muted")]
        if column == self._ZEROS:
            return [Line(share_text(int(value), self._each), "accent" if value == self._each else "text")]
        return [Line(f"{value:,.0f}", "origin" if column == self._NAN else "hit")]

    def fields(self, values: list[Any], column: int) -> list[str]:
        return [field_text(values[0] if column < self._ZEROS else int(values[0]))]


def share_text(count: int, total: int) -> str:
    """Rounding never turns "some" into "none" or "all"."""
    if count in (0, total):
        return "100%" if count else "0%"
    share = count / total
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"
