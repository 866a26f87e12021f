"""What the recording says of every node at one step: a statistic to colour by, and real dtypes and shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorstep.graph.model import Node, Port, TensorSpec
from tensorstep.queries.colour_scale import HOLDS_INF, HOLDS_NAN, Scale, Shading, figure_text
from tensorstep.queries.curves import STATISTICS
from tensorstep.recording.recording import Recording
from tensorstep.wire.events import INITIAL_STEP

FLOAT16_MAX = float(np.finfo(np.float16).max)


class _Step:
    """The rows of one step. A weight that it has not reported yet counts as it last was."""

    def __init__(self, recording: Recording, nodes: Sequence[Node], step: int) -> None:
        self.nodes = nodes
        rows = _rows(recording, nodes, step)
        waiting = self.where(lambda node: node.kind == "weight")
        for earlier in dict.fromkeys((step - 1, INITIAL_STEP)):
            waiting[rows["node"]] = False
            if waiting.any():
                older = _rows(recording, nodes, earlier)
                rows = np.concatenate([rows, older[waiting[older["node"]]]])
        self.rows = rows
        specs, spec_of_row = np.unique(rows["spec"], return_inverse=True)
        floating = ["float" in recording.spec(spec)[0] for spec in specs.tolist()]
        self.floats = rows[np.array(floating, bool)[spec_of_row]]

    def where(self, test: Callable[[Node], bool]) -> np.ndarray:
        return np.fromiter(map(test, self.nodes), bool, len(self.nodes))

    def data(self, rows: np.ndarray) -> np.ndarray:
        """Without constants and shapes, whose sizes say nothing of the model's health."""
        return rows[self.where(lambda node: node.kind != "constant" and not node.plumbing)[rows["node"]]]

    def highest(self, rows: np.ndarray, statistic: str) -> tuple[np.ndarray, np.ndarray]:
        """By node, over its outputs and its runs within the step: the value, and the fault."""
        rows = rows[rows["size"] > 0]
        values, faults = np.full(len(self.nodes), np.nan), np.zeros(len(self.nodes), np.uint8)
        np.fmax.at(values, rows["node"], STATISTICS[statistic](rows))
        faults[rows["node"][rows["posinf"] + rows["neginf"] > 0]] = HOLDS_INF
        faults[rows["node"][rows["nan"] > 0]] = HOLDS_NAN
        return values, faults


def _rows(recording: Recording, nodes: Sequence[Node], step: int) -> np.ndarray:
    rows = recording.rows_at(step)
    return rows[rows["node"] < len(nodes)]


Found = tuple[np.ndarray, np.ndarray | None]


def _magnitude(step: _Step) -> Found:
    return step.highest(step.data(step.rows), "Largest magnitude")


def _zeros(step: _Step) -> Found:
    return step.highest(step.data(step.rows), "% of zeros")


def _headroom(step: _Step) -> Found:
    values, faults = step.highest(step.data(step.floats), "Largest magnitude")
    with np.errstate(all="ignore"):
        return FLOAT16_MAX / np.abs(values), faults


def timed_runs(rows: np.ndarray) -> np.ndarray:
    """One of a step's rows for each run of an op, since each of its outputs repeats that run's time."""
    rows = rows[rows["seconds"] > 0]
    return rows[np.unique(rows["node"].astype(np.int64) << 32 | rows["occurrence"], return_index=True)[1]]


def _time(step: _Step) -> Found:
    rows = timed_runs(step.rows)
    seconds = np.bincount(rows["node"], rows["seconds"], len(step.nodes))
    return np.where(seconds > 0, seconds, np.nan), None


def _gradient(step: _Step) -> Found:
    own_values, own_faults = step.highest(step.floats, "Mean magnitude")
    takers, gradients = np.array(_gradients_taken(step.nodes), np.intp).reshape(-1, 2).T
    values, faults = np.full_like(own_values, np.nan), np.zeros_like(own_faults)
    np.fmax.at(values, takers, own_values[gradients])
    np.maximum.at(faults, takers, own_faults[gradients])
    return values, faults


def _gradients_taken(nodes: Sequence[Node]) -> list[tuple[int, int]]:
    """Pairs of a node and a gradient that stands for it: its own result, or what differentiating it gave."""
    pairs, interim = list[tuple[int, int]](), set[int]()
    for node in nodes:
        sources = [nodes[port.node] for port in node.inputs if port is not None and port.node < len(nodes)]
        if node.forward is not None:
            interim.update(each.id for each in sources if each.forward == node.forward)
        elif node.phase == "optimizer":
            weights = [each.id for each in sources if each.trainable]
            pairs += zip(weights, [each.id for each in sources if each.role == "gradient"])
    for node in nodes:
        result = node.forward is not None and node.id not in interim
        if result or node.role == "gradient":
            pairs.append((node.id, node.id))
        if result and node.forward is not None:
            pairs.append((node.forward, node.id))
    return pairs


def _headroom_text(headroom: float) -> str:
    if np.isinf(headroom):
        return "unlimited"
    return f"{figure_text(headroom)}×{', so it overflows' if headroom < 1 else ''}"


def seconds_text(seconds: float) -> str:
    units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next((each for each in units if seconds >= 0.9995 * each[0]), (1e-9, "ns"))
    return f"{figure_text(seconds / size)} {unit}"


class Measure(NamedTuple):
    title: str
    meaning: str
    find: Callable[[_Step], Found]
    text: Callable[[float], str] = figure_text
    scale: Scale | None = None
    """None fits it to the values."""


MEASURES = {
    "magnitude": Measure("Largest magnitude", "The largest absolute value in each result or weight", _magnitude),
    "zeros": Measure("Share of zeros", "How much of each result or weight is exactly 0", _zeros,
                     lambda share: f"{figure_text(share)} %", Scale(0, 100, log=False)),
    "gradient": Measure("Gradient size", "Mean magnitude. An op or a weight takes that of its gradient", _gradient),
    "headroom": Measure("Headroom to float16's limit", "How many times larger the values could be before they pass 65,504",
                        _headroom, _headroom_text, Scale(1e4, 1)),
    "time": Measure("Time taken", "How long each op ran within the step", _time, seconds_text),
}  # fmt: skip


def shading_at(recording: Recording, name: str, step: int) -> Shading:
    measure = MEASURES[name]
    values, faults = measure.find(_Step(recording, recording.program.nodes[:], step))
    scale = measure.scale or Scale.spanning(values)
    return Shading(f"{measure.title}, step {step:,}", values, scale, measure.text, faults, measure.meaning)


def real_specs(recording: Recording, step: int) -> dict[Port, TensorSpec]:
    """The tensors of this step whose dtype or shape is not as declared. A loop's last pass counts."""
    nodes, real = recording.program.nodes, {}
    rows = _rows(recording, nodes, step)
    latest = dict(zip(zip(rows["node"].tolist(), rows["slot"].tolist()), rows["spec"].tolist()))
    for (node, slot), spec in latest.items():
        for declared in nodes[node].outputs[slot : slot + 1]:
            if declared[1:] != (found := recording.spec(spec)):
                real[Port(node, slot)] = TensorSpec(declared.name, *found)
    return real
