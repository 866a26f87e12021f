"""A grid of any size. It paints the cells in view and fetches only their tiles.

Qt's table keeps a record per row and counts in 32 bits, which a tensor's dimension can exceed.
"""

from __future__ import annotations

from typing import Any

from PySide6.QtCore import QPoint, QRect, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFontDatabase,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QShowEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from tensorstep.queries.text import count_text
from tensorstep.ui.tensor.grid_data import GridData, Tile
from tensorstep.ui.tensor.source import Fetcher, Source
from tensorstep.ui.widgets.basic import EmptyState
from tensorstep.ui.widgets.theme import theme

TILE_ROWS, TILE_COLUMNS = 64, 32
MOST_COPIED = 250_000
_TILES_KEPT = 128
_SCROLL_STOPS = 1 << 30
_PAD = 7
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_FILLS = {"origin": "origin_soft", "hit": "hit_soft"}

Spot = tuple[int, int]


class Grid(QAbstractScrollArea):
    """Paints the cells of a GridData on the GUI thread, and fetches their values on a worker."""

    current_changed = Signal()
    """The current cell has moved, or its values have arrived."""

    def __init__(self, fetcher: Fetcher, name: str) -> None:
        super().__init__()
        self._fetcher = fetcher
        self.grid_data: GridData | None = None
        self.current: Spot = (0, 0)
        self._anchor: Spot = (0, 0)
        self._corner = [0, 0]
        self._cell_size: Spot = (1, 1)
        self._margins: Spot = (0, 0)
        self._tiles: dict[Spot, Tile] = {}
        self._asked: list[Spot] = []
        self._tag = f"tensor-grid-{id(self)}"
        self._bars = (self.verticalScrollBar(), self.horizontalScrollBar())
        self._placing_bars = False
        self.setAccessibleName(name)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(self.font().pointSizeF())
        self.setFont(font)
        self.notice = EmptyState(self)
        theme.changed.connect(self.viewport().update)

    def set_data(self, grid_data: GridData | None, notice: str = "") -> None:
        """Data of the same size keeps the scroll position and the selection."""
        before = self._counts
        self._fetcher.target_worker.cancel(self._tag)
        self.grid_data, self._tiles, self._asked = grid_data, {}, []
        if self._counts != before:
            self.current = self._anchor = (0, 0)
            self._corner = [0, 0]
        self.notice.setText(notice)
        self.refresh()
        self.current_changed.emit()

    def values_at(self, row: int, column: int) -> list[Any] | None:
        """None until the cell's tile has arrived."""
        tile = self._tiles.get((row // TILE_ROWS, column // TILE_COLUMNS))
        return None if tile is None else [each[row % TILE_ROWS, column % TILE_COLUMNS] for each in tile]

    def cell_rect(self, row: int, column: int) -> QRect:
        (top, left), (height, width) = self._margins, self._cell_size
        return QRect(
            left + (column - self._corner[1]) * width, top + (row - self._corner[0]) * height, width, height
        )

    def go_to(self, row: int, column: int, extend: bool = False, centre: bool = False) -> None:
        if not all(counts := self._counts):
            return
        self.current = (min(max(row, 0), counts[0] - 1), min(max(column, 0), counts[1] - 1))
        if not extend:
            self._anchor = self.current
        for axis, (at, room) in enumerate(zip(self.current, self._room)):
            nearest = min(max(self._corner[axis], at - room + 1), at)
            self._corner[axis] = at - room // 2 if centre and nearest != self._corner[axis] else nearest
        self.refresh()
        self.current_changed.emit()

    def copy(self) -> None:
        grid_data, fetcher = self.grid_data, self._fetcher
        if grid_data is None or not all(self._counts):
            return
        rows, columns = self._selection
        count = len(rows) * len(columns)
        if count > MOST_COPIED:
            fetcher.message.emit(f"At most {MOST_COPIED:,} cells can be copied. Save the tensor instead.")
            return

        def write(source: Source) -> str:
            tile = grid_data.fetch(source, slice(rows.start, rows.stop), slice(columns.start, columns.stop))
            return "\n".join(
                "\t".join(
                    field
                    for at, column in enumerate(columns)
                    for field in grid_data.fields([each[row, at] for each in tile], column)
                )
                for row in range(len(rows))
            )

        def deliver(text: str) -> None:
            QGuiApplication.clipboard().setText(text)
            fetcher.message.emit(f"Copied {count_text(count, 'cell')}.")

        fetcher.pull("tensor-copy", write, deliver)

    def refresh(self) -> None:
        self._measure()
        self._placing_bars = True
        for axis, bar in enumerate(self._bars):
            last, unit = self._scroll_range(axis)
            self._corner[axis] = min(max(self._corner[axis], 0), last)
            bar.setRange(0, -(-last // unit))
            bar.setPageStep(max(self._room[axis] // unit, 1))
            bar.setValue(-(-self._corner[axis] // unit))
        self._placing_bars = False
        self._fetch()
        self.viewport().update()

    @property
    def _counts(self) -> Spot:
        return (0, 0) if self.grid_data is None else (len(self.grid_data.rows), self.grid_data.columns)

    def _measure(self) -> None:
        metrics, grid_data = self.fontMetrics(), self.grid_data
        if grid_data is not None and all(self._counts):
            characters = max(
                grid_data.characters, len(grid_data.heading(0)), len(grid_data.heading(grid_data.columns - 1))
            )
            cell, side = "0" * characters, str(max(grid_data.rows[0], grid_data.rows[-1], 100))
            self._cell_size = (
                metrics.height() * grid_data.lines + _PAD,
                metrics.horizontalAdvance(cell) + 2 * _PAD,
            )
            self._margins = metrics.height() + _PAD, metrics.horizontalAdvance(side) + 2 * _PAD

    @property
    def _room(self) -> Spot:
        """How many rows and columns fit whole."""
        (top, left), (height, width), view = self._margins, self._cell_size, self.viewport()
        return max((view.height() - top) // height, 1), max((view.width() - left) // width, 1)

    @property
    def _in_view(self) -> list[range]:
        return [
            range(first, min(first + room + 1, count))
            for first, room, count in zip(self._corner, self._room, self._counts)
        ]

    @property
    def _selection(self) -> list[range]:
        return [range(min(ends), max(ends) + 1) for ends in zip(self._anchor, self.current)]

    def _scroll_range(self, axis: int) -> Spot:
        """The last first row or column, and how many of them one stop of the scroll bar stands for."""
        last = max(self._counts[axis] - self._room[axis], 0)
        return last, last // _SCROLL_STOPS + 1

    def _fetch(self) -> None:
        grid_data, (rows, columns) = self.grid_data, self._in_view
        if grid_data is None or not rows or not columns or not self.isVisible():
            return
        wanted = [
            (down, across)
            for down in range(rows[0] // TILE_ROWS, rows[-1] // TILE_ROWS + 1)
            for across in range(columns[0] // TILE_COLUMNS, columns[-1] // TILE_COLUMNS + 1)
        ]
        if len(self._tiles) > _TILES_KEPT:
            self._tiles = {key: self._tiles[key] for key in wanted if key in self._tiles}
        missing = [key for key in wanted if key not in self._tiles]
        if set(missing) <= set(self._asked):
            return
        self._asked = missing

        def fetch(source: Source) -> dict[Spot, Tile]:
            return {
                (down, across): grid_data.fetch(
                    source,
                    slice(down * TILE_ROWS, (down + 1) * TILE_ROWS),
                    slice(across * TILE_COLUMNS, (across + 1) * TILE_COLUMNS),
                )
                for down, across in missing
            }

        self._fetcher.pull(self._tag, fetch, self._take, self._fail)

    def _take(self, tiles: dict[Spot, Tile]) -> None:
        self._tiles.update(tiles)
        self._asked = []
        self.viewport().update()
        self.current_changed.emit()

    def _fail(self, reason: str) -> None:
        self.set_data(None, f"{reason}\nPause the run, or choose a later step.")

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        if not self._placing_bars:
            for axis, moved in enumerate((dy, dx)):
                if moved:
                    last, unit = self._scroll_range(axis)
                    self._corner[axis] = min(self._bars[axis].value() * unit, last)
            self._fetch()
            self.viewport().update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, grid_data, (rows, columns) = theme.colors, self.grid_data, self._in_view
        with QPainter(self.viewport()) as painter:
            painter.fillRect(self.viewport().rect(), QColor(colors.base))
            if grid_data is None or not rows or not columns:
                return
            painter.setFont(self.font())
            chosen_rows, chosen_columns = self._selection
            for row in rows:
                for column in columns:
                    self._paint_cell(
                        painter, grid_data, row, column, row in chosen_rows and column in chosen_columns
                    )
            self._paint_headings(painter, grid_data)
            if self.current[0] in rows and self.current[1] in columns:
                painter.setPen(QPen(QColor(colors.accent), 2 if self.hasFocus() else 1))
                painter.drawRect(self.cell_rect(*self.current).adjusted(1, 1, -1, -1))

    def _paint_cell(
        self, painter: QPainter, grid_data: GridData, row: int, column: int, chosen: bool
    ) -> None:
        colors, rect, values = theme.colors, self.cell_rect(row, column), self.values_at(row, column)
        lines = [] if values is None else grid_data.cell(values, column)
        fill = _FILLS.get(lines[0].tone if lines else "", "accent_soft" if chosen else "")
        if fill:
            painter.fillRect(rect, QColor(getattr(colors, fill)))
        painter.setPen(QColor(colors.raised))
        painter.drawLine(rect.bottomLeft(), rect.bottomRight())
        painter.drawLine(rect.topRight(), rect.bottomRight())
        metrics = self.fontMetrics()
        area = QRect(rect.left(), rect.top() + _PAD // 2, rect.width() - _PAD, metrics.height())
        for text, tone in lines:
            painter.setPen(QColor(getattr(colors, tone)))
            painter.drawText(
                area, _RIGHT, metrics.elidedText(text, Qt.TextElideMode.ElideRight, area.width())
            )
            area.translate(0, metrics.height())

    def _paint_headings(self, painter: QPainter, grid_data: GridData) -> None:
        colors, (top, left), view = theme.colors, self._margins, self.viewport().rect()
        (rows, columns), (chosen_rows, chosen_columns) = self._in_view, self._selection
        painter.fillRect(0, 0, view.width(), top, QColor(colors.window))
        painter.fillRect(0, 0, left, view.height(), QColor(colors.window))
        for row in rows:
            cell = self.cell_rect(row, columns[0])
            painter.setPen(QColor(colors.accent if row in chosen_rows else colors.muted))
            painter.drawText(
                QRect(0, cell.top(), left - _PAD, cell.height()), _RIGHT, str(grid_data.rows[row])
            )
        for column in columns:
            cell = self.cell_rect(rows[0], column)
            painter.setPen(QColor(colors.accent if column in chosen_columns else colors.muted))
            painter.drawText(
                QRect(cell.left(), 0, cell.width() - _PAD, top), _RIGHT, grid_data.heading(column)
            )
        painter.setPen(QColor(colors.border))
        painter.drawLine(0, top - 1, view.width(), top - 1)
        painter.drawLine(left - 1, 0, left - 1, view.height())

    def _spot_at(self, point: QPoint) -> Spot:
        (top, left), (height, width) = self._margins, self._cell_size
        return self._corner[0] + (point.y() - top) // height, self._corner[1] + (point.x() - left) // width

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        point, (top, left), (rows, columns) = event.position().toPoint(), self._margins, self._counts
        row, column = self._spot_at(point)
        whole_column, whole_row = point.y() < top, point.x() < left
        extend = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        self.go_to(0 if whole_column else row, 0 if whole_row else column, extend)
        self._anchor = (
            rows - 1 if whole_column else self._anchor[0],
            columns - 1 if whole_row else self._anchor[1],
        )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.go_to(*self._spot_at(event.position().toPoint()), extend=True)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        (row, column), (rows, columns), page, key = self.current, self._counts, self._room[0], Qt.Key
        far = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        moves: dict[int, Spot] = {
            key.Key_Up: (0 if far else row - 1, column),
            key.Key_Down: (rows if far else row + 1, column),
            key.Key_Left: (row, 0 if far else column - 1),
            key.Key_Right: (row, columns if far else column + 1),
            key.Key_PageUp: (row - page, column),
            key.Key_PageDown: (row + page, column),
            key.Key_Home: (0 if far else row, 0),
            key.Key_End: (rows if far else row, columns),
        }
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self._anchor = (rows - 1, columns - 1)
            self.go_to(0, 0, extend=True)
        elif event.key() in moves:
            self.go_to(*moves[event.key()], bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
        else:
            event.ignore()
