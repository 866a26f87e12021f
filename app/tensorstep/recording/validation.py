"""Whether what a file holds can be relied on, since SQLite checks its own structure but not ours.

All that is wrong raises ValueError, with the end of a sentence.
"""

from __future__ import annotations

import json
import math
import sqlite3
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import MAX_SCOPE_DEPTH, Program
from tensorstep.recording import links
from tensorstep.recording.program_json import extend_program
from tensorstep.watch.conditions import CONDITIONS
from tensorstep.watch.rules import Rule
from tensorstep.watch.tensor_adapter import Spec
from tensorstep.wire.events import INITIAL_STEP, Finding, Place
from tensorstep.wire.launch import MAX_STEPS, Launch, TargetInfo

_Value = TypeVar("_Value")
_DEEPEST_PATH = 2 * MAX_SCOPE_DEPTH
"""A node's scopes, with the bodies around it."""
_ODD_HIT = """SELECT 1 FROM hits WHERE NOT (
    typeof(step + node + slot + occurrence + watchpoint + error) = 'integer' AND step BETWEEN -1 AND ?
    AND min(occurrence, watchpoint, error) >= 0 AND max(node, slot, occurrence, watchpoint, error) < 1 << 31
    AND typeof(actual) IN ('real', 'null') AND typeof(threshold) IN ('real', 'null')
    AND typeof(limit_text) = 'text')"""


@dataclass
class _Progress:
    step: int
    begun: int
    completed: int
    current: int | None


@dataclass
class _Watchpoint:
    id: int
    condition: str
    parameters: dict[str, float]
    rules: list[Rule]
    enabled: bool


@dataclass
class _Meta:
    progress: _Progress | None = None
    launch: Launch | None = None
    info: TargetInfo = field(default_factory=TargetInfo)
    watchpoints: list[_Watchpoint] = field(default_factory=list)
    hits_outdated: bool = False


def read_program(database: sqlite3.Connection, program: Program) -> None:
    for (text,) in database.execute("SELECT json FROM program ORDER BY id"):
        extend_program(program, json.loads(text))
    _check_links(program)


def _check_links(program: Program) -> None:
    too_deep = f"its scopes are nested more than {MAX_SCOPE_DEPTH} deep, which is the limit"
    depths: list[int] = []
    for index, graph in enumerate(program.graphs):
        is_sound = graph.kind == "main" if graph.parent is None else 0 <= graph.parent < index
        _require(is_sound, "a graph lies in one that it does not have")
        depths.append(0 if graph.parent is None else depths[graph.parent] + len(graph.scope) + 1)
        _require(depths[-1] <= _DEEPEST_PATH, too_deep)
    slots = [len(node.outputs) for node in program.nodes]
    nodes, graphs = range(len(slots)), range(len(depths))
    for index, node in enumerate(program.nodes):
        _require(
            node.id == index
            and node.graph in graphs
            and all(port.node in nodes and 0 <= port.slot < slots[port.node] for port in node.inputs if port)
            and all(each in nodes for each in (*node.control, node.forward or 0))
            and all(each in graphs for each in node.calls),
            "its nodes do not fit together",
        )
        _require(
            len(node.scope) <= MAX_SCOPE_DEPTH and depths[node.graph] + len(node.scope) <= _DEEPEST_PATH,
            too_deep,
        )


class Bounds:
    """The tensors and steps that a file's rows, hits and findings may speak of."""

    def __init__(self, database: sqlite3.Connection, program: Program) -> None:
        """Checks all but the rows, the links and the values, which are too many to read on opening."""
        self._slots = np.array([len(node.outputs) for node in program.nodes], np.int64)
        self._last_step = MAX_STEPS
        self._check_meta(database)
        self._check_findings(database)
        self._check_hits(database)

    def check_rows(self, rows: np.ndarray) -> np.ndarray:
        nodes, steps = rows["node"], rows["step"]
        _require(
            not len(rows)
            or (
                nodes.max() < len(self._slots)
                and (rows["slot"] < self._slots[nodes]).all()
                and INITIAL_STEP <= steps.min() <= steps.max() <= self._last_step
            ),
            "it has statistics of a tensor or a step that it does not have",
        )
        return rows

    def _has(self, node: int | None, slot: int = 0) -> bool:
        """Slot 0 also stands for an op without outputs."""
        return node is None or (0 <= node < len(self._slots) and 0 <= slot < max(self._slots[node], 1))

    def _has_place(self, place: Place) -> bool:
        in_time = INITIAL_STEP <= place.step <= MAX_STEPS and 0 <= place.occurrence <= MAX_STEPS
        return in_time and self._has(place.node, place.slot)

    def _check_meta(self, database: sqlite3.Connection) -> None:
        rows = database.execute("SELECT key, json FROM meta WHERE key NOT GLOB ?", (links.PREFIX + "*",))
        found = {str(key): json.loads(text) for key, text in rows}
        meta = _typed(found, _Meta, "its description")
        if (progress := meta.progress) is not None:
            steps = [progress.step, progress.begun, progress.completed, *meta.info.stored_steps]
            _require(
                0 <= min(steps) <= max(steps) <= MAX_STEPS and self._has(progress.current),
                "its progress is impossible",
            )
            self._last_step = max(steps)
        for each in meta.watchpoints:
            _require(0 <= each.id < 2**30, "a watchpoint has an impossible number")
            _require(each.condition in CONDITIONS, "a watchpoint has an unknown condition")
            try:
                CONDITIONS[each.condition].validate(each.parameters)
            except TensorstepError:
                raise ValueError("a watchpoint has impossible parameters") from None

    def _check_findings(self, database: sqlite3.Connection) -> None:
        for (text,) in database.execute("SELECT json FROM findings"):
            found = _typed(json.loads(text), Finding, "a finding")
            _require(
                self._has(found.node, found.slot)
                and all(map(self._has, found.path))
                and INITIAL_STEP <= found.step <= self._last_step
                and 0 <= found.occurrence <= MAX_STEPS
                and all(self._has_place(each.place) for each in found.why if each.place),
                "a finding is about a tensor or a step that it does not have",
            )

    def _check_hits(self, database: sqlite3.Connection) -> None:
        kinds = database.execute("SELECT DISTINCT node, slot, condition FROM hits")
        _require(
            not database.execute(_ODD_HIT, (self._last_step,)).fetchone()
            and all(self._has(node, slot) and condition in CONDITIONS for node, slot, condition in kinds),
            "a hit is about a tensor, a step or a condition that it does not have",
        )


def read_specs(database: sqlite3.Connection) -> dict[int, Spec]:
    found = {key: json.loads(text) for key, text in database.execute("SELECT id, json FROM specs")}
    specs = _typed(found, dict[int, Spec], "a shape")
    for _, shape in specs.values():
        _require(
            min(shape, default=0) >= 0 and math.prod(filter(None, shape)) < 2**63, "a shape is impossible"
        )
    return specs


def _typed(data: Any, kind: type[_Value], what: str) -> _Value:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError:
        raise ValueError(f"{what} cannot be read") from None


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
