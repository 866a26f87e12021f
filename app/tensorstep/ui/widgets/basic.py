"""Small parts that many panels use. Whatever shows a user's names shows them as plain text."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from PySide6.QtCore import QAbstractTableModel, QEvent, QModelIndex, QObject, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import QAction, QColor, QFont, QFontDatabase, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QAbstractScrollArea,
    QDialog,
    QDialogButtonBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMessageBox,
    QPlainTextEdit,
    QSizePolicy,
    QTableView,
    QToolBar,
    QVBoxLayout,
    QWidget,
)

from tensorstep.ui.widgets.icons import icon
from tensorstep.ui.widgets.theme import theme

AnyIndex = QModelIndex | QPersistentModelIndex
ROOT_INDEX = QModelIndex()
Role = Qt.ItemDataRole
Widget = TypeVar("Widget", bound=QWidget)
_LONGEST_TEXT = 1000


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """`role` is one of the style sheet's: muted, error, heading or title."""
    made = QLabel(textFormat=Qt.TextFormat.PlainText, text=text, wordWrap=wrap)
    made.setProperty("role", role)
    return made


def shortened(text: str, length: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 + 1 :]}"


def tooltip(text: str) -> str:
    return f"<p style='white-space:pre-wrap'>{html.escape(shortened(text))}</p>" if text else ""


def named(widget: Widget, name: str) -> Widget:
    widget.setAccessibleName(name)
    return widget


def code_font(widget: QWidget) -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(widget.font().pointSizeF())
    return font


def code_view(name: str) -> QPlainTextEdit:
    view = named(QPlainTextEdit(readOnly=True, undoRedoEnabled=False), name)
    view.setFont(code_font(view))
    view.setTabStopDistance(4 * view.fontMetrics().horizontalAdvance(" "))
    return view


def restyle(widget: QWidget, name: str, value: object) -> None:
    """Set a property that the style sheet looks at."""
    widget.setProperty(name, value)
    widget.style().unpolish(widget)
    widget.style().polish(widget)


def stack(parent: QWidget, *parts: QWidget, margin: int = 0, spacing: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for part in parts:
        layout.addWidget(part)
    return layout


def panel_bar(*parts: QAction | QWidget | None) -> QToolBar:
    """A row of buttons and fields at the top of a panel. None is a gap that takes the spare room."""
    bar = QToolBar(iconSize=QSize(16, 16))
    bar.setProperty("role", "panel")
    for part in parts:
        if isinstance(part, QAction):
            bar.addAction(part)
            bar.widgetForAction(part).setFocusPolicy(Qt.FocusPolicy.TabFocus)
        elif part is None:
            gap = QWidget()
            gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
            bar.addWidget(gap)
        else:
            bar.addWidget(part)
    return bar


def action(
    parent: QObject, text: str, picture: str, handler: Callable[[], object], checkable: bool = False
) -> QAction:
    made = QAction(text, parent, checkable=checkable)
    if picture:
        made.setIcon(icon(picture))
    made.triggered.connect(lambda: handler())
    return made


def ask(parent: QWidget, title: str, text: str, **answers: Callable[[], object]) -> QMessageBox:
    """A question that does not stall the event loop. Keywords are button texts, with _ for a space."""
    box = QMessageBox(
        QMessageBox.Icon.Question if answers else QMessageBox.Icon.Warning, title, "", parent=parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(shortened(text))
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    handlers = {
        box.addButton(name.replace("_", " "), QMessageBox.ButtonRole.AcceptRole): handler
        for name, handler in answers.items()
    }
    box.addButton(QMessageBox.StandardButton.Cancel if answers else QMessageBox.StandardButton.Ok)
    box.finished.connect(lambda: handlers.get(box.clickedButton(), lambda: None)())  # type: ignore[call-overload]
    box.open()
    return box


def ask_for_text(
    parent: QWidget, title: str, question: str, text: str, typed: Callable[[str], object]
) -> None:
    """`question` is plain text. Like `ask`, it does not stall the event loop."""
    dialog, field = QDialog(parent), named(QLineEdit(text), question)
    field.setMinimumWidth(320)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    dialog.accepted.connect(lambda: typed(field.text()))
    stack(dialog, label(shortened(question), wrap=True), field, buttons, margin=12, spacing=8)
    field.selectAll()
    dialog.open()


def show_text(parent: QWidget, title: str, text: str) -> QPlainTextEdit:
    dialog, view = QDialog(parent.window()), code_view(shortened(title, 100))
    dialog.setWindowTitle(shortened(title, 100))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    view.setPlainText(shortened(text, 100_000))
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.reject)
    stack(dialog, view, buttons, margin=10, spacing=8)
    dialog.resize(900, 480)
    dialog.open()
    return view


class ElidedLabel(QLabel):
    """One line that gives way in the middle when there is no room."""

    def __init__(self, role: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    def sizeHint(self) -> QSize:
        return QSize(20, self.fontMetrics().height() + 2)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def setText(self, text: str) -> None:
        super().setText(shortened(" ".join(text.splitlines())))
        self.setToolTip(tooltip(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        with QPainter(self) as painter:
            text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideMiddle, area.width())
            painter.drawText(area, self.alignment(), text)


class EmptyState(QLabel):
    """Says what to do next, over a view that has nothing to show. Empty text hides it."""

    def __init__(self, view: QWidget, text: str = "") -> None:
        host = view.viewport() if isinstance(view, QAbstractScrollArea) else view
        super().__init__(host, textFormat=Qt.TextFormat.PlainText, wordWrap=True, margin=12)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setProperty("role", "muted")
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        host.installEventFilter(self)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(shortened(text))
        self.setVisible(bool(text))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Show) and isinstance(watched, QWidget):
            self.setGeometry(watched.rect())
        return False


@dataclass(frozen=True)
class Cell:
    """Tones name fields of the theme's colours."""

    text: str = ""
    tone: str = ""
    background: str = ""
    icon: str = ""
    tip: str = ""
    right: bool = False


def cell_data(cell: Cell, role: int) -> Any:
    if role == Role.DisplayRole:
        return shortened(cell.text, 300)
    if role == Role.ToolTipRole:
        return tooltip(cell.tip or cell.text)
    if role == Role.ForegroundRole and cell.tone and not cell.icon:
        return QColor(getattr(theme.colors, cell.tone))
    if role == Role.BackgroundRole and cell.background:
        return QColor(getattr(theme.colors, cell.background))
    if role == Role.DecorationRole and cell.icon:
        return icon(cell.icon, cell.tone or "muted")
    if role == Role.TextAlignmentRole and cell.right:
        return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
    return None


class RowsModel(QAbstractTableModel):
    """A table of any objects. Only the rows in view are turned into cells."""

    def __init__(
        self, headers: Sequence[str], cells: Callable[[Any], Sequence[Cell]], parent: QObject
    ) -> None:
        super().__init__(parent)
        self.headers = headers
        self.rows: Sequence[Any] = ()
        self._make_cells = cells
        self._cells: dict[int, Sequence[Cell]] = {}

    def set_rows(self, rows: Sequence[Any]) -> None:
        """Keeps the selection and the scroll position, which a running target would otherwise keep resetting."""
        old, new = len(self.rows), len(rows)
        if new > old:
            self.beginInsertRows(ROOT_INDEX, old, new - 1)
        elif new < old:
            self.beginRemoveRows(ROOT_INDEX, new, old - 1)
        self.rows, self._cells = rows, {}
        if new > old:
            self.endInsertRows()
        elif new < old:
            self.endRemoveRows()
        if new:
            self.dataChanged.emit(self.index(0, 0), self.index(new - 1, len(self.headers) - 1))

    def rowCount(self, parent: AnyIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: AnyIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.headers)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        return (
            self.headers[section]
            if role == Role.DisplayRole and orientation == Qt.Orientation.Horizontal
            else None
        )

    def data(self, index: AnyIndex, role: int = Role.DisplayRole) -> Any:
        if not index.isValid():
            return None
        if index.row() not in self._cells:
            self._cells = self._cells if len(self._cells) < 500 else {}
            self._cells[index.row()] = self._make_cells(self.rows[index.row()])
        return cell_data(self._cells[index.row()][index.column()], role)


def table(model: QAbstractTableModel, name: str) -> QTableView:
    view = named(QTableView(showGrid=False, wordWrap=False), name)
    view.setTabKeyNavigation(False)
    view.setModel(model)
    view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
    view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    view.verticalHeader().hide()
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + 8)
    view.horizontalHeader().setStretchLastSection(True)
    view.horizontalHeader().setHighlightSections(False)
    view.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    return view


class Rule(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(1)
        self._colour()
        theme.changed.connect(self._colour)

    def _colour(self) -> None:
        self.setStyleSheet(f"background: {theme.colors.border}")


def row_of(*parts: QWidget, margins: tuple[int, int, int, int] = (0, 0, 0, 0)) -> QWidget:
    """A tool bar would fold away the fields that do not fit; a plain row does not."""
    layout = QHBoxLayout(row := QWidget())
    layout.setContentsMargins(*margins)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(part, isinstance(part, ElidedLabel))
    return row
