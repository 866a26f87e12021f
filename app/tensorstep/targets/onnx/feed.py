"""The inputs of each step: from the user's file, or made up in the sizes that the user set."""

from __future__ import annotations

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import shape_text
from tensorstep.targets.onnx import generated_inputs
from tensorstep.targets.onnx.describe import unwrapped
from tensorstep.targets.onnx.input_files import listing, read_inputs
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.values import TensorList

MAX_MADE_UP_VALUES = 1 << 28
MAX_MADE_UP_DIMENSIONS = 32
_NOT_TENSORS = ("map", "sparse_tensor", "opaque")


class Feed:
    """Gives the model's input arrays for any step, the same each time that it is asked."""

    def __init__(self, model: Model, file: str | None, dims: dict[str, int]) -> None:
        self._program, self._nodes = model.program, model.main.inputs
        self.is_given, self.dims = bool(file), dims
        declared = [unwrapped(each) for each in model.main.input_types]
        self._specs = [spec for _, spec in declared]
        self._wrappers = {spec.name: wrappers for wrappers, spec in declared}
        self.symbols = generated_inputs.default_sizes(self._specs)
        self._check_dims(dims)
        sizes = self.symbols | dims
        self._shapes = {
            spec.name: tuple(
                sizes[each] if isinstance(each, str) else each for each in generated_inputs.dimensions(spec)
            )
            for spec in self._specs
        }
        self._given: dict[str, Any] | None = None
        if file:
            self._check_kinds()
            self._given = read_inputs(Path(file), self._specs, self._wrappers)
            self._check_agreement(self._given, dims)
        elif dims:
            self._check_size()

    @property
    def notice(self) -> str:
        if self._given is not None or not self._specs:
            return ""
        parts = [f"{spec.name} {spec.dtype} [{shape_text(self._shapes[spec.name])}]" for spec in self._specs]
        return f"Inputs were made up, seeded by the step: {listing(parts)}."

    def arrays(self, step: int) -> dict[str, Any]:
        if self._given is not None:
            return self._given
        self._check_kinds()
        self._check_size()
        arrays = generated_inputs.make_up(self._specs, self._shapes, self._tables, step)
        return {
            name: TensorList([array, array.copy()]) if "sequence" in self._wrappers[name] else array
            for name, array in arrays.items()
        }

    @cached_property
    def _tables(self) -> dict[str, int]:
        return generated_inputs.table_sizes(self._program, self._nodes)

    def _check_dims(self, dims: dict[str, int]) -> None:
        for name, size in dims.items():
            if name not in self.symbols:
                raise TensorstepError(
                    f"The model's inputs have no symbolic dimension {name}: "
                    f"they have {listing([*self.symbols])}."
                )
            if type(size) is not int or not 0 <= size <= MAX_MADE_UP_VALUES:
                raise TensorstepError(
                    f"The dimension {name} cannot be {size}: give a size from 0 to {MAX_MADE_UP_VALUES:,}."
                )

    def _check_kinds(self) -> None:
        for spec in self._specs:
            if spec.dtype in _NOT_TENSORS or self._wrappers[spec.name].count("sequence") > 1:
                kind = " of ".join([*self._wrappers[spec.name], str(spec.dtype)])
                raise TensorstepError(
                    f"The input {spec.name} is of type {kind}: only tensors, their sequences and optionals can be fed."
                )

    def _check_size(self) -> None:
        for name, shape in self._shapes.items():
            if len(shape) > MAX_MADE_UP_DIMENSIONS:
                raise TensorstepError(
                    f"The input {name} has {len(shape):,} dimensions, and the limit is {MAX_MADE_UP_DIMENSIONS}."
                )
        counts = {name: math.prod(size or 1 for size in shape) for name, shape in self._shapes.items()}
        if sum(counts.values()) > MAX_MADE_UP_VALUES:
            name = max(counts, key=counts.__getitem__)
            raise TensorstepError(
                f"The input {name} [{shape_text(self._shapes[name])}] is too large to make up: "
                f"the limit is {MAX_MADE_UP_VALUES:,} values for all inputs."
            )

    def _check_agreement(self, arrays: dict[str, Any], dims: dict[str, int]) -> None:
        for spec in (each for each in self._specs if isinstance(arrays[each.name], np.ndarray)):
            for symbol, size in zip(generated_inputs.dimensions(spec), arrays[spec.name].shape):
                if isinstance(symbol, str) and dims.get(symbol, size) != size:
                    raise TensorstepError(
                        f"The dimension {symbol} is set to {dims[symbol]}, "
                        f"but it is {size} in the given {spec.name}."
                    )
