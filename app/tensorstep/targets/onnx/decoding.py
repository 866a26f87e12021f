"""A language model with a key-value cache, whose outputs are the inputs of its next step."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorstep.graph.model import TensorSpec
from tensorstep.targets.onnx.generated_inputs import dimensions
from tensorstep.targets.onnx.typed_inputs import is_tokens


class Decoder:
    """Knows a decoder's inputs by the names that Optimum and ONNX Runtime give them."""

    def __init__(self, inputs: Sequence[TensorSpec], outputs: Sequence[str]) -> None:
        def named(word: str) -> TensorSpec | None:
            return next((each for each in inputs if word in each.name and "encoder" not in each.name), None)

        presents = {each.name: re.sub("past(_key_values?)?", "present", each.name) for each in inputs}
        presents = {
            name: next((each for each in (made, name.replace("past", "present")) if each in outputs), "")
            for name, made in presents.items()
            if made != name
        }
        self.caches = {name: made for name, made in presents.items() if made}
        """By input, the output that feeds it."""
        self.tokens = next((each for each in inputs if is_tokens(each) and len(dimensions(each)) == 2), None)
        self.mask, self.positions = named("attention_mask"), named("position_ids")
        self._switch = named("use_cache")
        others = [name for name in outputs if "present" not in name]
        self._logits = next((name for name in others if "logits" in name), "")
        cache = next((each for each in inputs if each.name in self.caches), None)
        axes = [each for each in dimensions(cache)[1:] if isinstance(each, str)] if cache else []
        self.past = next((each for each in axes if re.search("past|seq|len", each)), axes[-1] if axes else "")
        """The symbol of the cache's length."""

    @property
    def found(self) -> bool:
        return bool(self.past and self._logits and self.tokens and self.length in (1, str(self.length)))

    @property
    def length(self) -> int | str:
        return dimensions(self.tokens)[1] if self.tokens else 1

    @property
    def total(self) -> str:
        """The symbol of the mask's length. It spans the cache and the tokens, even if it is called `past + 1`."""
        size = dimensions(self.mask)[-1] if self.mask else 0
        return size if isinstance(size, str) and size not in (self.length, self.past) else ""

    def next_inputs(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> dict[str, Any]:
        """With the most likely token."""
        assert self.tokens is not None
        logits, old = outputs[self._logits], inputs[self.tokens.name]
        chosen = logits.reshape(len(old), -1, logits.shape[-1])[:, -1].argmax(-1)
        made = {self.tokens.name: chosen[:, None].astype(old.dtype)}
        # A merged encoder-decoder gives an empty tensor for a cache that it has not changed.
        made |= {name: outputs[present] for name, present in self.caches.items() if outputs[present].size}
        if self.mask is not None:
            mask = inputs[self.mask.name]
            made[self.mask.name] = np.concatenate([mask, np.ones_like(mask, shape=(*mask.shape[:-1], 1))], -1)
        if self.positions is not None:
            made[self.positions.name] = inputs[self.positions.name][..., -1:] + 1
        if self._switch is not None:
            made[self._switch.name] = np.ones_like(inputs[self._switch.name])
        return {**inputs, **made}


class DecodedSteps:
    """The inputs of each step. A cache only grows, so one copy of it serves them all."""

    def __init__(self) -> None:
        self._steps: list[dict[str, Any]] = []
        """A shape stands for the start of the next step's array."""

    def __len__(self) -> int:
        return len(self._steps)

    def append(self, inputs: Mapping[str, Any]) -> None:
        for name, old in self._steps[-1].items() if self._steps else ():
            new = inputs[name]
            if isinstance(old, np.ndarray) and np.array_equal(_start(new, old.shape), old):
                self._steps[-1][name] = old.shape
        self._steps.append(dict(inputs))

    def __getitem__(self, step: int) -> dict[str, Any]:
        found = dict(self._steps[step])
        for name, shape in found.items():
            if type(shape) is tuple:
                whole = next(each[name] for each in self._steps[step:] if type(each[name]) is not tuple)
                found[name] = np.array(_start(whole, shape), order="C")
        return found


def _start(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return array[tuple(map(slice, shape))] if array.ndim == len(shape) else array
