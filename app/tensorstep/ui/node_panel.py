"""The Node panel: type, attributes, and inputs and outputs that lead to their nodes."""

from __future__ import annotations

from collections import Counter

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem, QWidget

from tensorstep.graph.model import Node, Port, TensorSpec, shape_text
from tensorstep.graph.outline import Item, Outline
from tensorstep.session.describe import count_text
from tensorstep.ui.navigator import Navigator
from tensorstep.ui.theme import theme
from tensorstep.ui.widgets import ElidedLabel, EmptyState, Role, named, shortened, stack, tooltip

_MOST_ROWS = 200
_ROW_PADDING, _SECTION_PADDING = 7, 16


class NodePanel(QWidget):
    def __init__(self, navigator: Navigator) -> None:
        super().__init__()
        self._navigator = navigator
        self.title, self.subtitle = ElidedLabel("heading"), ElidedLabel("muted")
        self._head = QWidget()
        stack(self._head, self.title, self.subtitle, margin=8, spacing=2)
        self.rows = named(QTreeWidget(), "Node details")
        self.rows.setColumnCount(2)
        self.rows.setHeaderHidden(True)
        self.rows.setRootIsDecorated(False)
        self.rows.setItemsExpandable(False)
        self.rows.setIndentation(6)
        self.rows.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._empty = EmptyState(self.rows)
        stack(self, self._head, self.rows)
        self.rows.itemClicked.connect(self._follow)
        self.rows.itemActivated.connect(self._follow)
        # Queued, because the row that was clicked must outlive its own signal.
        navigator.selection_changed.connect(self._show, Qt.ConnectionType.QueuedConnection)
        theme.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        item, node, outline = self._navigator.selected, self._navigator.node, self._navigator.outline
        self.rows.clear()
        self._head.setVisible(item is not None)
        self._empty.setText("" if item else "Select a node in the graph or the tree.")
        if outline is not None and node is not None:
            self._show_node(node, outline)
        elif outline is not None and item is not None:
            self._show_scope(item, outline)
        self.rows.expandAll()
        self.rows.setColumnWidth(0, min(self.rows.sizeHintForColumn(0) + 8, self.width() // 2))

    def _show_scope(self, item: Item, outline: Outline) -> None:
        self.title.setText("/".join(item.scope) if item.kind == "scope" else item.label)
        self.subtitle.setText(f"{item.kind.capitalize()} · {count_text(item.last - item.first, 'node')}")
        counts = Counter(node.op for node in outline.nodes_under(item))
        self._section("Contents", [(op, f"{count:,}", None) for op, count in counts.most_common()])

    def _show_node(self, node: Node, outline: Outline) -> None:
        self.title.setText(node.name)
        frozen = node.attributes.get("frozen") == "True"
        role = "trainable weight" if node.trainable else "frozen weight" if frozen else node.role
        self.subtitle.setText(" · ".join(filter(None, (node.op, node.phase, role))))
        if node.forward is not None:
            self._section(
                "Gradient of", [("←", outline.program.nodes[node.forward].name, Port(node.forward))]
            )
        self._section(
            "Backward", [("→", each.name, Port(each.id)) for each in outline.backward.get(node.id, ())]
        )
        self._section("Attributes", [(name, value, None) for name, value in node.attributes.items()])
        inputs: list[tuple[str, str, Port | None]] = []
        for number, port in enumerate(node.inputs[:_MOST_ROWS]):
            if port is None:
                inputs.append((f"I{number}", "absent", None))
            else:
                source = outline.program.nodes[port.node]
                inputs += [(f"I{number}", source.name, port), *_spec_row("", source.outputs[port.slot])]
        inputs += [("after", outline.program.nodes[each].name, Port(each)) for each in node.control]
        self._section("Inputs", inputs)
        outputs: list[tuple[str, str, Port | None]] = []
        for slot, spec in enumerate(node.outputs[:_MOST_ROWS]):
            outputs += [(f"O{slot}", spec.name or f"{node.label}:{slot}", None), *_spec_row("", spec)]
            readers = outline.consumers.get(Port(node.id, slot), [])[:_MOST_ROWS]
            outputs += [("→", outline.nodes[reader].name, Port(reader)) for reader in readers]
        self._section("Outputs", outputs)

    def _section(self, title: str, rows: list[tuple[str, str, Port | None]]) -> None:
        if not rows:
            return
        section = QTreeWidgetItem(self.rows, [title])
        section.setFirstColumnSpanned(True)
        section.setFlags(Qt.ItemFlag.ItemIsEnabled)
        bold = self.rows.font()
        bold.setBold(True)
        section.setFont(0, bold)
        line = self.rows.fontMetrics().height()
        section.setSizeHint(0, QSize(0, line + _SECTION_PADDING))
        for name, value, link in rows[:_MOST_ROWS]:
            row = QTreeWidgetItem(
                section, [shortened(" ".join(each.splitlines()), 300) for each in (name, value)]
            )
            row.setSizeHint(1, QSize(0, line + _ROW_PADDING))
            row.setForeground(0, QColor(theme.colors.muted))
            row.setToolTip(0, tooltip(name))
            row.setToolTip(1, tooltip(value))
            if link is not None:
                row.setData(1, Role.UserRole, list(link))
                row.setForeground(1, QColor(theme.colors.accent))

    def _follow(self, row: QTreeWidgetItem) -> None:
        if link := row.data(1, Role.UserRole):
            self._navigator.select_node(*link)


def _spec_row(name: str, spec: TensorSpec) -> list[tuple[str, str, Port | None]]:
    known = [spec.dtype or "", "" if spec.shape is None else shape_text(spec.shape)]
    return [(name, " ".join(known).strip(), None)] if any(known) else []
