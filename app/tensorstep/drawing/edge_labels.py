"""Dtype and shape beside edges. Room is kept by what is declared, so that real shapes move nothing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from tensorstep.drawing.captions import Measure, elided
from tensorstep.drawing.level import Point, Size
from tensorstep.drawing.picture import Rect
from tensorstep.drawing.wiring import ScopeWiring
from tensorstep.graph.model import Node, Port, TensorSpec, shape_text

LABEL_HEIGHT = 12.0
_INSET = 4.0
_WIDEST = 176.0
_UNKNOWN = TensorSpec()
_TYPICAL = TensorSpec("", "float32", (16, 128, 128, 128))
"""Stands in for a shape that only a run will tell."""


class EdgeLabels:
    def __init__(
        self, nodes: list[Node], real: Mapping[Port, TensorSpec], sideways: bool, measure: Measure
    ) -> None:
        self._nodes, self._real, self._sideways, self._measure = nodes, real, sideways, measure
        self._rooms: dict[tuple[object, ...], Size] = {}

    def tensors(self, wiring: ScopeWiring) -> dict[int, Port]:
        """By wire, each tensor once. A weight or a fixed input has it all written on its box."""
        wires: dict[Port, int] = {}
        for wire, tensor in wiring.tensors.items():
            if tensor is not None and tensor.slot < len((node := self._nodes[tensor.node]).outputs):
                open_input = node.kind == "input" and not _is_fixed(node.outputs[tensor.slot])
                if node.kind == "op" or open_input:
                    wires.setdefault(tensor, wire)
        return {wire: tensor for tensor, wire in wires.items()}

    def room(self, tensor: Port) -> Size:
        """The edge runs through its middle, between the dtype and the shape."""
        spec = self._declared(tensor) or _UNKNOWN
        if spec[1:] not in self._rooms:
            words = [*_words(spec), *(() if _is_fixed(spec) else _words(_TYPICAL))]
            width = min(max(self._measure(word, "detail") for word in words), _WIDEST)
            # Coarse, so that blocks whose shapes differ in a digit share one layout.
            width = math.ceil((width + _INSET) / 12) * 12
            self._rooms[spec[1:]] = (
                (width + _INSET, 2 * LABEL_HEIGHT + 4) if self._sideways else (2 * width, 18)
            )
        return self._rooms[spec[1:]]

    def texts(self, tensor: Port, centre: Point) -> Iterator[tuple[str, Rect]]:
        (width, _), (x, y) = self.room(tensor), centre
        room = width - 2 * _INSET if self._sideways else width / 2 - _INSET
        for second, word in enumerate(_words(self._real.get(tensor) or self._declared(tensor) or _UNKNOWN)):
            if word:
                text, length = elided(word, "detail", self._measure, room)
                if self._sideways:
                    left, top = x + 2 - length / 2, y + 1 if second else y - 1 - LABEL_HEIGHT
                else:
                    left, top = x + _INSET if second else x - _INSET - length, y - 4
                yield text, (left, top, left + length, top + LABEL_HEIGHT)

    def _declared(self, tensor: Port) -> TensorSpec | None:
        node = self._nodes[tensor.node]
        return node.outputs[tensor.slot] if node.kind == "op" else None


def _words(spec: TensorSpec) -> tuple[str, str]:
    return spec.dtype or "", "" if spec.shape is None else shape_text(spec.shape)


def _is_fixed(spec: TensorSpec) -> bool:
    return bool(spec.dtype) and spec.shape is not None and all(isinstance(size, int) for size in spec.shape)
