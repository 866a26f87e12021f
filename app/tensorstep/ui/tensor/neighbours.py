"""The tensors that this one was made from, and those that are made from it."""

from __future__ import annotations

from typing import NamedTuple

from PySide6.QtCore import QModelIndex, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHeaderView, QWidget

from tensorstep.graph.model import Port, shape_text
from tensorstep.queries.text import with_pass
from tensorstep.recording.recording import Reading
from tensorstep.session.session import Session
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.tensor.selection import Position, ShownTensor, places_at, tensor_name
from tensorstep.ui.tensor.summary import HEADINGS, stats_cells
from tensorstep.ui.widgets.basic import Cell, RowsModel, stack, table
from tensorstep.wire.events import Place

MOST_CONSUMERS = 500
_NO_READING = "It has not run in this step, or its statistics were not taken."
_ICONS = {"Producer": "up", "This": "grid", "Sibling": "port", "Consumer": "down"}


class Neighbour(NamedTuple):
    relation: str
    name: str
    op: str
    place: Place
    reading: Reading | None
    hit: bool


def neighbours_of(session: Session, tensor: ShownTensor, step: int) -> list[Neighbour]:
    """`step` is the one being looked at, in which the consumers of a value that is older have read it."""
    nodes, recording = session.program.nodes, session.recording
    place, node = tensor.place, nodes[tensor.place.node]

    def describe(relation: str, found: Place) -> Neighbour:
        reading, hit = recording.reading_at(found), bool(recording.hits(1, **found._asdict()))
        if found == place and tensor.shape is not None and tensor.stats is not None:
            reading = Reading(place, tensor.dtype, tensor.shape, tensor.stats, 0.0)
        return Neighbour(
            relation,
            with_pass(tensor_name(session, found.port), found.occurrence),
            nodes[found.node].op,
            found,
            reading,
            hit,
        )

    def by_edge(port: Port, at: int) -> Place:
        return place if port == place.port else places_at(session, Position(port, at, place.occurrence))[0]

    # A step ends with its weights, so its ops read those of the step before.
    made = max(place.step, 0)
    read = place.step + 1 if node.trainable and place.step < session.status.step else max(step, made)
    read = made if node.kind == "op" else read
    producers = recording.inputs_of(place._replace(step=made))
    if producers is None:
        producers = [by_edge(port, made - nodes[port.node].trainable) for port in node.inputs if port]
    readers = recording.readers_of(place, read)
    for each in nodes:
        if place.port in each.inputs and each.outputs and len(readers) < MOST_CONSUMERS:
            run = by_edge(Port(each.id), read)
            run = (
                Place(read, each.id) if run.step < read else run
            )  # an older result was not made from this value
            readers += [run] if recording.inputs_of(run) is None else []
    return [
        *(describe("Producer", each) for each in dict.fromkeys(producers) if each is not None),
        *(
            describe("This" if slot == place.slot else "Sibling", by_edge(Port(node.id, slot), place.step))
            for slot in range(len(node.outputs))
        ),
        *(
            describe("Consumer", run._replace(slot=slot))
            for run in readers[:MOST_CONSUMERS]
            for slot in range(len(nodes[run.node].outputs))
        ),
    ]


def _cells(row: Neighbour) -> list[Cell]:
    reading, this = row.reading, row.relation == "This"
    cells = [
        Cell(row.relation, "accent" if this else "muted", icon=_ICONS[row.relation]),
        Cell(row.name, "hit", icon="hit", tip=f"{row.name} hit a watchpoint.") if row.hit else Cell(row.name),
        Cell(row.op, "muted"),
    ]
    if reading is None:
        return [*cells, Cell("not recorded", "muted", tip=_NO_READING), *[Cell()] * len(HEADINGS)]
    return [*cells, Cell(shape_text(reading.shape), tip=reading.dtype), *stats_cells(reading.stats, 3)]


class Neighbours(QWidget):
    chosen = Signal(object)
    """A Place."""

    def __init__(self, session_model: SessionModel) -> None:
        super().__init__()
        self._session_model = session_model
        self._wanted: tuple[ShownTensor, int] | None = None
        self.model = RowsModel(("Relation", "Tensor", "Op", "Shape", *HEADINGS), _cells, self)
        self.table = table(self.model, "Producers and consumers")
        self.table.setStyleSheet("QTableView::item { padding: 0 4px; }")
        header = self.table.horizontalHeader()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.table.clicked.connect(self._choose)
        self.table.activated.connect(self._choose)
        stack(self, self.table)

    def show_tensor(self, tensor: ShownTensor, step: int) -> None:
        self._wanted = tensor, step
        self.clear()
        if self.isVisible():
            self._send()

    def clear(self) -> None:
        self._session_model.recording_worker.cancel("tensor-neighbours")
        self.model.set_rows([])

    def showEvent(self, event: QShowEvent) -> None:
        self._send()

    def _send(self) -> None:
        wanted, self._wanted = self._wanted, None
        if wanted is not None:
            self._session_model.read(
                "tensor-neighbours", lambda s: neighbours_of(s, *wanted), self.model.set_rows
            )

    def _choose(self, index: QModelIndex) -> None:
        if index.row() < len(self.model.rows):
            self.chosen.emit(self.model.rows[index.row()].place)
