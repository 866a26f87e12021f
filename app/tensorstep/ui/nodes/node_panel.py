"""The Node panel: type, attributes, and inputs and outputs that lead to their nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QPushButton, QTreeWidget, QTreeWidgetItem, QWidget

from tensorstep.graph.flow import is_plumbing
from tensorstep.graph.model import Node, Port, TensorSpec, shape_text
from tensorstep.graph.outline import Item, Outline
from tensorstep.queries.node_tensors import Run, run_of
from tensorstep.queries.text import property_rows, with_pass
from tensorstep.session.state import Command
from tensorstep.ui.canvas.item_text import full_name, size_text
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.node_values import NodeValues
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import (
    ElidedLabel,
    EmptyState,
    Role,
    named,
    row_of,
    shortened,
    show_text,
    stack,
    tooltip,
)
from tensorstep.ui.widgets.theme import theme
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Capability

_MOST_ROWS = 200
_MOST_NODES_SEARCHED = 10_000
"""A larger scope does not list the tensors that cross its border."""
_ROW_PADDING, _SECTION_PADDING = 7, 16

Row = tuple[str, str, Port | Place | None]
"""A name, a value, and where a click on it leads."""


class NodePanel(QWidget):
    def __init__(self, session_model: SessionModel, cursor: Cursor, values: NodeValues) -> None:
        super().__init__()
        self._cursor, self._values = cursor, values
        self._session_model = session_model
        self._run: Run | None = None
        self.title, self.subtitle = ElidedLabel("heading"), ElidedLabel("muted")
        self._head = QWidget()
        self.document = QPushButton("Docs…")
        self.document.setProperty("role", "chip")
        self.document.setToolTip("What this operator does, and what its inputs and attributes mean")
        self.document.clicked.connect(self._ask_for_documentation)
        stack(self._head, self.title, row_of(self.subtitle, self.document), margin=8, spacing=2)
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
        cursor.selection_changed.connect(self._show, Qt.ConnectionType.QueuedConnection)
        theme.changed.connect(self._show)
        cursor.outline_changed.connect(lambda: None if cursor.selected else self._show())
        values.real_changed.connect(self._show)
        for signal in (cursor.selection_changed, cursor.step_changed, session_model.stopped):
            signal.connect(self._read_run)
        self._show()

    def _ask_for_documentation(self) -> None:
        if (node := self._cursor.node) is not None:
            missing = (
                f"ONNX has no documentation of {node.op}: it is a function, or belongs to another domain."
            )
            self._session_model.pull(
                "document",
                lambda session: session.call("document", node=node.id)["text"],
                lambda text: show_text(self, node.op, text or missing),
            )

    def _read_run(self) -> None:
        node, step, occurrence = self._cursor.node, self._cursor.step, self._cursor.occurrence
        if node is None or not self._session_model.ready:
            self._session_model.recording_worker.cancel("node run")
            self._run = None
        elif not self._session_model.status.busy:
            self._session_model.read(
                "node run", lambda session: run_of(session.recording, node, step, occurrence), self._take_run
            )

    def _take_run(self, run: Run | None) -> None:
        if run != self._run:
            self._run = run
            self._show()

    def _show(self) -> None:
        item, node, outline = self._cursor.selected, self._cursor.node, self._cursor.outline
        self.rows.clear()
        self._head.setVisible(item is not None)
        session = self._session_model.session
        facts = property_rows(session.info.properties) if session and item is None else []
        self._section("Model", [(name, value, None) for name, value in facts])
        self._empty.setText("" if item or facts else "Select a node in the graph or the tree.")
        can_ask = self._session_model.offers(Capability.EXAMINE) and self._session_model.can(Command.ASK)
        self.document.setVisible(can_ask and node is not None and node.kind == "op")
        if outline is not None and node is not None:
            self._show_node(node, outline)
        elif outline is not None and item is not None:
            self._show_scope(item, outline)
        self.rows.expandAll()
        self.rows.setColumnWidth(0, min(self.rows.sizeHintForColumn(0) + 8, self.width() // 2))

    def _show_scope(self, item: Item, outline: Outline) -> None:
        self.title.setText(full_name(item, outline))
        self.subtitle.setText(f"{item.kind.capitalize()} · {size_text(item, outline)}")
        nodes = outline.nodes_under(item)
        if len(nodes) <= _MOST_NODES_SEARCHED:
            self._show_border(nodes, outline)
        counts = Counter(node.op for node in nodes)
        self._section("Contents", [(op, f"{count:,}", None) for op, count in counts.most_common()])

    def _show_border(self, nodes: list[Node], outline: Outline) -> None:
        inside = {node.id for node in nodes}
        inputs: list[Row] = []
        for port in dict.fromkeys(port for node in nodes for port in node.inputs):
            if (
                port is not None
                and port.node not in inside
                and not is_plumbing(outline.program.nodes[port.node])
            ):
                inputs += self._tensor("←", outline.program.nodes[port.node].name, port, outline)
        self._section("Inputs", inputs)
        outputs: list[Row] = []
        # The scope's result is made last, and is what most people look for.
        makers = sorted((node for node in nodes if not is_plumbing(node)), key=lambda node: -node.id)
        for port in (Port(node.id, slot) for node in makers for slot in range(len(node.outputs))):
            if readers := [each for each in outline.consumers.get(port, ()) if each not in inside]:
                outputs += self._tensor("from", outline.nodes[port.node].name, port, outline) + _readers(
                    readers, outline
                )
        self._section("Outputs", outputs)

    def _tensor(
        self, side: str, name: str, port: Port | Place, outline: Outline, linked: bool = True
    ) -> list[Row]:
        declared = outline.program.nodes[port.node].outputs[port.slot]
        spec = self._values.real.get(Port(port.node, port.slot)) or declared
        if isinstance(port, Place):
            name = with_pass(name, port.occurrence)
            if self._run is not None and port in self._run.specs:
                spec = TensorSpec(spec.name, *self._run.specs[port])
        known = " ".join([spec.dtype or "", "" if spec.shape is None else shape_text(spec.shape)]).strip()
        rows: list[Row] = [(side, name, port if linked else None), ("", known, None)]
        return rows if known else rows[:1]

    def _show_node(self, node: Node, outline: Outline) -> None:
        run = self._run if self._run is not None and self._run.place.node == node.id else None
        self.title.setText(with_pass(node.name, run.place.occurrence) if run else node.name)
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
        inputs: list[Row] = []
        read: Sequence[Port | Place | None] = run.inputs if run else node.inputs
        for number, port in enumerate(read[:_MOST_ROWS]):
            if port is None:
                inputs.append((f"I{number}", "absent", None))
            else:
                inputs += self._tensor(f"I{number}", outline.program.nodes[port.node].name, port, outline)
        inputs += [("after", outline.program.nodes[each].name, Port(each)) for each in node.control]
        self._section("Inputs", inputs)
        outputs: list[Row] = []
        for slot, spec in enumerate(node.outputs[:_MOST_ROWS]):
            made = run.place._replace(slot=slot) if run else Port(node.id, slot)
            outputs += self._tensor(
                f"O{slot}", spec.name or f"{node.label}:{slot}", made, outline, linked=False
            )
            runs = run.readers.get(slot, [])[:_MOST_ROWS] if run else []
            outputs += [
                ("→", with_pass(outline.program.nodes[each.node].name, each.occurrence), each)
                for each in runs
            ]
            outputs += [] if runs else _readers(outline.consumers.get(Port(node.id, slot), []), outline)
        self._section("Outputs", outputs)

    def _section(self, title: str, rows: list[Row]) -> None:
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
        rest: list[Row] = [("", "and more", None)] if len(rows) > _MOST_ROWS else []
        for name, value, link in rows[:_MOST_ROWS] + rest:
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
        link = row.data(1, Role.UserRole) or ()
        if len(link) == len(Place._fields):
            place = Place(*link)
            self._cursor.select_node(place.node, place.slot, place.occurrence)
        elif link:
            self._cursor.select_node(*link)


def _readers(readers: list[int], outline: Outline) -> list[Row]:
    """Those that use the values come before those that only move them or read their shape."""
    nodes = sorted((outline.nodes[each] for each in readers), key=is_plumbing)
    return [("→", node.name, Port(node.id)) for node in nodes[:_MOST_ROWS]]
