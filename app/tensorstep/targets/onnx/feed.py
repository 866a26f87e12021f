"""The inputs of each step: what the user gave, the rest made up, and for a decoder what its last step left."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.dimensions import size_of, terms_of
from tensorstep.graph.model import TensorSpec, shape_text
from tensorstep.targets.onnx import generated_inputs
from tensorstep.targets.onnx.decoding import DecodedSteps, Decoder
from tensorstep.targets.onnx.describe import unwrapped
from tensorstep.targets.onnx.input_files import conformed, listing, read_inputs
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.typed_inputs import is_tokens, load_tokenizer, tokenizer_beside, typed_array
from tensorstep.targets.onnx.values import TensorList
from tensorstep.wire.launch import Launch

MAX_MADE_UP_VALUES = 1 << 28
MAX_MADE_UP_DIMENSIONS = 32
_NOT_TENSORS = ("map", "sparse_tensor", "opaque")
Infer = Callable[[dict[str, Any]], dict[str, Any]]


class Feed:
    """Gives the model's input arrays for any step, the same each time that it is asked."""

    def __init__(self, model: Model, launch: Launch, infer: Infer, first_step: int = 0) -> None:
        """`infer` runs the whole model, for a decoder's step whose earlier ones nobody has run."""
        self._program, self._nodes, self._path = model.program, model.main.inputs, model.path
        self._infer, self._first_step = infer, first_step
        declared = [unwrapped(each) for each in model.main.input_types]
        self._specs = [spec for _, spec in declared]
        self._wrappers = {spec.name: wrappers for wrappers, spec in declared}
        decoder = Decoder(self._specs, [node.name for node in model.main.outputs])
        self.decoder, self._decoded = decoder if decoder.found else None, DecodedSteps()
        self._usual = generated_inputs.default_sizes(self._specs)
        self.symbols = {name: size for name, size in self._usual.items() if not self._is_derived(name)}
        """Those that are not worked out from others."""
        self._tokens = next(filter(is_tokens, self._specs), None)
        self.takes_text = self._tokens is not None and tokenizer_beside(model.path) is not None
        self._check_dims(launch.dims)
        self._given: dict[str, Any] = {}
        self._settle_shapes(launch.dims)
        if launch.inputs:
            self._check_kinds()
            self._given = read_inputs(Path(launch.inputs), self._specs, self._wrappers)
        if launch.text is not None:
            self._take_text(launch.text)
        # One number fills a tensor, whose size may follow from the other inputs.
        for name, text in sorted(
            launch.typed.items(), key=lambda each: not re.search(r"[\s,\[]", each[1].strip())
        ):
            self._settle_shapes(launch.dims)
            self._given[name] = typed_array(text, self._spec(name), self._shapes[name])
        self._check_agreement(self._given, launch.dims)
        self._settle_shapes(launch.dims)
        self._missing = [spec for spec in self._specs if spec.name not in self._given]
        self.is_given = bool(self._given)
        if launch.dims or self._given:
            self._check_size()

    @property
    def notice(self) -> str:
        parts = [
            f"{spec.name} {spec.dtype} [{shape_text(self._shapes[spec.name])}]" for spec in self._missing
        ]
        which = "The inputs that were not given" if self._given else "Inputs"
        return f"{which} were made up, seeded by the step: {listing(parts)}." * bool(parts)

    def arrays(self, step: int) -> dict[str, Any]:
        if self.decoder is None or step <= self._first_step:
            return self._first_arrays(step)
        while len(self._decoded) < step - self._first_step:
            inputs = self.arrays(self._first_step + len(self._decoded))
            self.advance(inputs, self._infer(inputs))
        return self._decoded[step - self._first_step - 1]

    def advance(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> list[int]:
        """A decoder's latest step has ended. Returns the token that it chose for each row."""
        assert self.decoder is not None and self.decoder.tokens is not None
        self._decoded.append(following := self.decoder.next_inputs(inputs, outputs))
        return following[self.decoder.tokens.name].ravel().tolist()

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self._path)

    def _first_arrays(self, step: int) -> dict[str, Any]:
        if not self._missing:
            return self._given
        self._check_kinds()
        self._check_size()
        past = self._sizes[self.decoder.past] if self.decoder else 0
        arrays = generated_inputs.make_up(self._missing, self._shapes, self._tables, step, past)
        made = {
            name: TensorList([array, array.copy()]) if "sequence" in self._wrappers[name] else array
            for name, array in arrays.items()
        }
        return {spec.name: (made if spec.name in made else self._given)[spec.name] for spec in self._specs}

    def _spec(self, name: str) -> TensorSpec:
        if name not in self._wrappers:
            raise TensorstepError(
                f"The model has no input {name}: its inputs are {listing([*self._wrappers])}."
            )
        return next(spec for spec in self._specs if spec.name == name)

    def _take_text(self, text: str) -> None:
        if self._tokens is None:
            raise TensorstepError(f"{self._path.name} has no input for token ids, so it takes no text.")
        if not (ids := self.tokenizer.encode(text.encode(errors="replace").decode()).ids):
            raise TensorstepError("The text has no tokens.")
        array = np.array(ids, ndmin=len(self._shapes[self._tokens.name]))
        self._given[self._tokens.name] = conformed(array, self._tokens, (), "from the text")

    def _is_derived(self, name: str) -> bool:
        if self.decoder is not None and name == self.decoder.total:
            return True
        return bool(terms := terms_of(name)) and all(each in self._usual for each in terms)

    def _settle_shapes(self, dims: dict[str, int]) -> None:
        known = dims | {
            symbol: size
            for spec in self._specs
            if isinstance(array := self._given.get(spec.name), np.ndarray)
            for symbol, size in zip(generated_inputs.dimensions(spec), array.shape)
            if isinstance(symbol, str)
        }
        if (decoder := self.decoder) is not None:
            length, past, total = decoder.length, decoder.past, decoder.total
            if isinstance(length, str):  # with a cache, one token is the usual case
                usual = known[total] - known.get(past, 0) if total in known else self._usual[length]
                length = known.setdefault(length, 1 if known.get(past) else max(usual, 1))
            known.setdefault(past, max(known.get(total, 0) - length, 0))
            known.setdefault(total, known[past] + length)
        sizes = self.symbols | known
        self._sizes = {name: size_of(name, sizes) or sizes.get(name, 0) for name in self._usual}
        self._shapes = {
            spec.name: tuple(
                self._sizes[each] if isinstance(each, str) else each
                for each in generated_inputs.dimensions(spec)
            )
            for spec in self._specs
        }

    @cached_property
    def _tables(self) -> dict[str, int]:
        return generated_inputs.table_sizes(self._program, self._nodes)

    def _check_dims(self, dims: dict[str, int]) -> None:
        for name, size in dims.items():
            if name not in self._usual:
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
        shapes = {spec.name: self._shapes[spec.name] for spec in self._missing}
        for name, shape in shapes.items():
            if len(shape) > MAX_MADE_UP_DIMENSIONS:
                raise TensorstepError(
                    f"The input {name} has {len(shape):,} dimensions, and the limit is {MAX_MADE_UP_DIMENSIONS}."
                )
        counts = {name: math.prod(size or 1 for size in shape) for name, shape in shapes.items()}
        if sum(counts.values()) > MAX_MADE_UP_VALUES:
            name = max(counts, key=counts.__getitem__)
            raise TensorstepError(
                f"The input {name} [{shape_text(self._shapes[name])}] is too large to make up: "
                f"the limit is {MAX_MADE_UP_VALUES:,} values for all inputs."
            )

    def _check_agreement(self, arrays: dict[str, Any], dims: dict[str, int]) -> None:
        for spec in (each for each in self._specs if isinstance(arrays.get(each.name), np.ndarray)):
            for symbol, size in zip(generated_inputs.dimensions(spec), arrays[spec.name].shape):
                if isinstance(symbol, str) and dims.get(symbol, size) != size:
                    raise TensorstepError(
                        f"The dimension {symbol} is set to {dims[symbol]}, "
                        f"but it is {size} in the given {spec.name}."
                    )
