"""A part takes and gives plain tensors, which an .npz file can hold. Ops at its border pack and unpack the rest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.protos import GraphProto, TensorProto, ValueInfoProto, code_of
from tensorstep.targets.onnx.values import TensorList


class Names:
    """Hands out names that are not taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def fresh(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            name = f"{wanted}#{(number := number + 1)}"
        self._taken.add(name)
        return name


class Boundary:
    def __init__(self, graph: GraphProto, tensors: Names) -> None:
        self._graph, self._tensors = graph, tensors
        self.inputs: dict[str, np.ndarray] = {}
        self.outputs: dict[str, np.ndarray] = {}

    def take(self, name: str, value: Any, optional: bool = False) -> None:
        """Before the ops that read it are added."""
        if optional and value is None:
            self._add("Optional", [], name, type=helper.make_tensor_type_proto(TensorProto.FLOAT, None))
        elif optional:
            self.take(inner := self._tensors.fresh(f"{name}.value"), value)
            self._add("Optional", [inner], name)
        elif isinstance(value, np.ndarray):
            self.inputs[name] = value
            self._graph.input.append(_declared(name, value))
        elif not isinstance(value, TensorList):
            raise TensorstepError(f"{name} is a map, which cannot be saved: select the op that makes it too.")
        elif value:
            pieces = [self._tensors.fresh(f"{name}.{index}") for index in range(len(value))]
            for piece, tensor in zip(pieces, value):
                self.take(piece, tensor)
            self._add("SequenceConstruct", pieces, name)
        else:
            self._add("SequenceEmpty", [], name, dtype=code_of(value.dtype))

    def give(self, name: str, value: Any, optional: bool = False) -> None:
        """A map has no place in `outputs`, and is left without a type."""
        if value is None:
            self._give_from("OptionalHasElement", [name], f"{name}.present", np.array(False))
        elif optional:
            self._give_from("OptionalGetElement", [name], f"{name}.value", value)
        elif isinstance(value, np.ndarray):
            self.outputs[name] = value
            self._graph.output.append(_declared(name, value))
        elif not isinstance(value, TensorList):
            self._graph.output.add(name=name)
        elif value:
            for index, tensor in enumerate(value):
                position = self._tensors.fresh(f"{name}.position_{index}")
                self._graph.initializer.add(name=position, data_type=TensorProto.INT64, int64_data=[index])
                self._give_from("SequenceAt", [name, position], f"{name}.{index}", tensor)
        else:
            self._give_from("SequenceLength", [name], f"{name}.length", np.array(0, np.int64))

    def _give_from(self, op: str, reads: Sequence[str], wanted: str, value: Any) -> None:
        self._add(op, reads, name := self._tensors.fresh(wanted))
        self.give(name, value)

    def _add(self, op: str, reads: Sequence[str], name: str, **attributes: Any) -> None:
        self._graph.node.append(helper.make_node(op, reads, [name], **attributes))


def _declared(name: str, value: np.ndarray) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, code_of(value.dtype), value.shape)
