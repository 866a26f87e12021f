"""What If, Loop and Scan do around their bodies. Where the standard is loose, they do as ONNX Runtime does."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tensorstep.graph.model import Node
from tensorstep.targets.onnx.plan import Plan
from tensorstep.targets.onnx.protos import NodeProto, literal, numpy_dtype

_SCAN_WITHOUT_BATCHES = 9


class Bodies(Protocol):
    """The bodies of one op, at one of its runs."""

    plans: dict[str, Plan]

    def run(self, attribute: str, parameters: Sequence[Any]) -> list[Any]: ...

    def carry(self, sources: Sequence[Any], made: np.ndarray) -> np.ndarray:
        """Note that `made` holds values of `sources`, and return it."""


Control = Callable[[NodeProto, Sequence[Any], Bodies], list[Any]]


def control_for(proto: NodeProto, plans: dict[str, Plan]) -> Control | None:
    """None for an op with bodies that the runtime has to run as a whole."""
    control, attributes = _CONTROLS.get(proto.op_type, (None, set()))
    if proto.domain or control is None or attributes != plans.keys():
        return None
    if control is _scan and any(
        not each.domain and each.version < _SCAN_WITHOUT_BATCHES for each in plans["body"].opsets
    ):
        return None
    return control


def _if(proto: NodeProto, inputs: Sequence[Any], bodies: Bodies) -> list[Any]:
    return bodies.run("then_branch" if _single(inputs[0], "condition") else "else_branch", ())


def _loop(proto: NodeProto, inputs: Sequence[Any], bodies: Bodies) -> list[Any]:
    body = bodies.plans["body"]
    limit, going, *carried = [*inputs, None, None][: max(len(inputs), 2)]
    _check_counts(body, 2 + len(carried), 1 + len(carried))
    counter_shape, flag_shape = ((1,) * len(node.outputs[0].shape or ()) for node in body.inputs[:2])
    going = np.full(flag_shape, going is None or _single(going, "condition"))
    scanned: list[list[Any]] = [[] for _ in body.outputs[1 + len(carried) :]]
    for index in itertools.count() if limit is None else range(_single(limit, "trip count")):
        if not _single(going, "condition"):
            break
        going, *results = bodies.run("body", [np.full(counter_shape, index, np.int64), going, *carried])
        carried = results[: len(carried)]
        for pieces, piece in zip(scanned, results[len(carried) :]):
            pieces.append(piece)
    outputs = body.outputs[1 + len(carried) :]
    return [*carried, *(_stacked(pieces, 0, node, bodies) for pieces, node in zip(scanned, outputs))]


def _scan(proto: NodeProto, inputs: Sequence[Any], bodies: Bodies) -> list[Any]:
    body, given = bodies.plans["body"], {each.name: literal(each) for each in proto.attribute}

    def setting(name: str) -> Any:
        return itertools.chain(given.get(name, ()), itertools.repeat(0))

    states = len(inputs) - given.get("num_scan_inputs", 0)
    if not 0 <= states < len(inputs):
        raise ValueError("num_scan_inputs does not fit the number of inputs")
    _check_counts(body, len(inputs), states)
    carried, wholes = list(inputs[:states]), inputs[states:]
    rows = [
        np.moveaxis(whole, axis, 0)[:: -1 if backwards else 1]
        for whole, axis, backwards in zip(
            wholes, setting("scan_input_axes"), setting("scan_input_directions")
        )
    ]
    if len({len(each) for each in rows}) > 1:
        raise ValueError("the scanned inputs differ in length")
    scanned: list[list[Any]] = [[] for _ in body.outputs[states:]]
    for index in range(len(rows[0])):
        slices = [
            bodies.carry([whole], np.array(each[index, ...], order="C")) for whole, each in zip(wholes, rows)
        ]
        results = bodies.run("body", [*carried, *slices])
        carried = results[:states]
        for pieces, piece in zip(scanned, results[states:]):
            pieces.append(piece)
    layouts = zip(
        scanned, body.outputs[states:], setting("scan_output_axes"), setting("scan_output_directions")
    )
    return carried + [
        _stacked(pieces[:: -1 if backwards else 1], axis, node, bodies)
        for pieces, node, axis, backwards in layouts
    ]


def _single(value: Any, what: str) -> Any:
    if not isinstance(value, np.ndarray) or value.size != 1:
        raise ValueError(f"its {what} is not a single value")
    return value.item()


def _check_counts(body: Plan, parameters: int, least_results: int) -> None:
    if len(body.inputs) != parameters or len(body.outputs) < least_results:
        raise ValueError(f"its body must take {parameters} inputs and give at least {least_results} outputs")


def _stacked(pieces: list[Any], axis: int, output: Node, bodies: Bodies) -> np.ndarray:
    if not pieces:
        spec = output.outputs[0]
        sizes = [size if isinstance(size, int) else 0 for size in spec.shape or ()]
        return np.moveaxis(np.empty((0, *sizes), numpy_dtype(spec.dtype or "float32")), 0, axis)
    if any(piece.shape != pieces[0].shape for piece in pieces):
        raise ValueError(f"its body's output {output.name} changes shape from pass to pass")
    return bodies.carry(pieces, np.stack(pieces, axis))


_CONTROLS: dict[str, tuple[Control, set[str]]] = {
    "If": (_if, {"then_branch", "else_branch"}),
    "Loop": (_loop, {"body"}),
    "Scan": (_scan, {"body"}),
}
