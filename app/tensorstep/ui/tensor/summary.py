"""A tensor's statistics in one row, or in three when it is compared."""

from __future__ import annotations

import math

from PySide6.QtWidgets import QGridLayout, QWidget

from tensorstep.queries.text import number_text
from tensorstep.ui.tensor.grid_data import share_text
from tensorstep.ui.tensor.selection import ShownTensor, when_text
from tensorstep.ui.widgets.basic import Cell, label, restyle
from tensorstep.watch.stats import Stats

HEADINGS = ("Min", "Max", "Mean", "Zeros", "NaN", "Inf")


def stats_cells(stats: Stats, digits: int = 5) -> list[Cell]:
    """One for each of HEADINGS."""
    return [
        *(
            Cell("–" if math.isnan(each) else number_text(each, digits))
            for each in (stats.min, stats.max, stats.mean)
        ),
        Cell(share_text(stats.zeros, stats.size), tip=f"{stats.zeros:,} of {stats.size:,}"),
        Cell(f"{stats.nan:,}", "origin" if stats.nan else ""),
        Cell(
            f"{stats.inf:,}",
            "origin" if stats.inf else "",
            tip=f"{stats.posinf:,} +Inf, {stats.neginf:,} −Inf",
        ),
    ]


class Summary(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Statistics")
        layout = QGridLayout(self)
        layout.setContentsMargins(10, 5, 10, 3)
        layout.setHorizontalSpacing(6)
        layout.setVerticalSpacing(1)
        # A row is its title, then a name and a value for each statistic.
        self._rows = [[label() for _ in range(1 + 2 * len(HEADINGS))] for _ in range(3)]
        for down, row in enumerate(self._rows):
            for across, part in enumerate(row):
                layout.addWidget(part, down, across)
                part.setContentsMargins(0, 0, 0 if across % 2 else 12, 0)
        layout.setColumnStretch(len(self._rows[0]), 1)

    @property
    def texts(self) -> list[list[str]]:
        return [[part.text() for part in row if not part.isHidden()] for row in self._rows]

    def show_tensor(self, tensor: ShownTensor | None) -> None:
        rows: list[list[tuple[str, str, str]]] = []
        if tensor is not None and tensor.stats is not None:
            comparison = tensor.comparison
            rows = [_row(when_text(tensor.place) if comparison else "", tensor.stats, tensor.kind)]
            if comparison is not None:
                rows.insert(0, _row(when_text(comparison.place), comparison.stats, tensor.kind))
                rows.append(_row("difference", comparison.difference, "f"))
        self.setVisible(bool(rows))
        for down, parts in enumerate(self._rows):
            entries = rows[down] if down < len(rows) else []
            for across, part in enumerate(parts):
                text, role, tip = entries[across] if across < len(entries) else ("", "", "")
                part.setText(text)
                part.setToolTip(tip)
                part.setVisible(bool(text))
                if part.property("role") != role:
                    restyle(part, "role", role)


def _row(title: str, stats: Stats, kind: str) -> list[tuple[str, str, str]]:
    named = list(zip(HEADINGS, stats_cells(stats)))
    if kind == "b":
        named = [("True", Cell(f"{stats.size - stats.zeros:,}")), ("False", Cell(f"{stats.zeros:,}"))]
    elif kind == "c":
        named[:3] = [(f"{name} |z|", cell) for name, cell in named[:3]]
    elif kind in ("S", "U") or not stats.size:
        named = [("Count", Cell(f"{stats.size:,}"))]
    row = [(title.capitalize(), "heading", "")]
    for name, cell in named:
        row += [(name, "muted", cell.tip), (cell.text, "error" if cell.tone else "", cell.tip)]
    return row
