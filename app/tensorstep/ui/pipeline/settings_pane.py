"""The side panel: the settings of the selected stage or operator."""

from __future__ import annotations

from itertools import islice

from PySide6.QtWidgets import QWidget

from tensorstep.drawing.captions import sanitised
from tensorstep.graph.pipeline import Stage, setting_rows
from tensorstep.ui.widgets.basic import Cell, ElidedLabel, EmptyState, RowsModel, stack, table

_MOST_ROWS, _LONGEST_TEXT = 200, 1000
_KINDS = {"Create": "Source", "Operator": "Operator of a Map"}


class SettingsPane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title, self._kind, self._head = ElidedLabel("heading"), ElidedLabel("muted"), QWidget()
        stack(self._head, self.title, self._kind, margin=8, spacing=2)
        self.model = RowsModel(("Setting", "Value"), _cells, self)
        self._table = table(self.model, "Settings")
        self._table.horizontalHeader().hide()
        self._table.setWordWrap(True)
        self._table.verticalHeader().setMinimumSectionSize(self._table.verticalHeader().defaultSectionSize())
        self._table.horizontalHeader().sectionResized.connect(self._table.resizeRowsToContents)
        self._empty = EmptyState(self._table)
        stack(self, self._head, self._table)
        self.show_stage(None)

    def show_stage(self, stage: Stage | None) -> None:
        self._head.setVisible(stage is not None)
        self._table.clearSelection()
        self.model.set_rows(list(islice(setting_rows(stage.settings), _MOST_ROWS)) if stage else [])
        if stage is None:
            self._empty.setText("Click a stage or an operator to see its settings.")
            return
        self._empty.setText("" if stage.settings else "It has no settings.")
        self.title.setText(sanitised(stage.type, _LONGEST_TEXT))
        self._kind.setText(_KINDS.get(stage.kind, "Stage"))
        self._table.setColumnWidth(0, min(self._table.sizeHintForColumn(0) + 8, self.width() * 3 // 5))
        self._table.resizeRowsToContents()


def _cells(row: tuple[int, str, str]) -> list[Cell]:
    depth, name, text = row
    return [
        Cell("\N{NO-BREAK SPACE}" * 3 * depth + sanitised(name, _LONGEST_TEXT), "muted"),
        Cell(sanitised(text, _LONGEST_TEXT)),
    ]
