"""The inputs on which an export is tried: its example, then other values, then other sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.dimensions import size_of, terms_of
from tensorstep.graph.model import Node, TensorSpec, shape_text
from tensorstep.wire.exports import Export

_MOST_AXES = 8
_SHORTEST_MASK = 3


class Trial(NamedTuple):
    arrays: list[np.ndarray]
    """One for each of the export's arguments."""
    title: str
    """To follow "with"."""
    axis: str = ""
    sizes: tuple[int, int] = (0, 0)
    """Of that axis, in the example and here."""


def feeding(
    export: Export, example: Sequence[np.ndarray], inputs: Sequence[Node], used: set[int]
) -> list[int]:
    """For each input of the file, its argument. The tracer drops those that the model has not `used`."""
    found: dict[int, int] = {}
    for by_name in (True, False):
        for number, node in enumerate(inputs):
            free = [
                at
                for at, each in enumerate(export.arguments)
                if at not in found.values()
                and _fits(example[at], node.outputs[0])
                and (node.name in each.names or not by_name)
            ]
            if free and number not in found:
                found[number] = min(free, key=lambda at: (not export.arguments[at].is_tensor, at not in used))
    for number, node in enumerate(inputs):
        if number not in found:
            raise TensorstepError(
                f"The exported file takes {node.name} [{shape_text(node.outputs[0].shape)}], "
                "and no tensor among the example's arguments fits that."
            )
    return [found[number] for number in range(len(inputs))]


def _fits(array: np.ndarray, spec: TensorSpec) -> bool:
    shape = array.shape if spec.shape is None else spec.shape
    return (
        len(shape) == array.ndim
        and all(wanted == size for wanted, size in zip(shape, array.shape) if isinstance(wanted, int))
        and ("float" in (spec.dtype or "")) == (array.dtype.kind == "f")
    )


class Trials:
    def __init__(
        self, export: Export, example: list[np.ndarray], inputs: Sequence[Node], fed: Sequence[int]
    ) -> None:
        self._export, self._example = export, example
        self._random = np.random.default_rng(0)
        self._names = [" ".join(each.names) for each in export.arguments]
        self._axes: dict[tuple[int, int], str] = {}
        """By argument and axis, the symbol."""
        for node, at in zip(inputs, fed):
            for axis, size in enumerate(node.outputs[0].shape or ()):
                if not isinstance(size, int):
                    self._axes[at, axis] = size or f"axis {axis} of {node.name}"
        self._sizes = {name: example[at].shape[axis] for (at, axis), name in self._axes.items()}
        # An argument that the file dropped must keep step with the others, or the model may refuse it.
        for at in sorted(set(range(len(example))) - set(fed)):
            for (other, axis), name in [*self._axes.items()]:
                if example[other].shape == example[at].shape:
                    self._axes[at, axis] = name

    def __iter__(self) -> Iterator[Trial]:
        yield from self._distinct(self._varied(self._example, 1.0), "other values")
        yield from self._distinct(self._varied(self._example, -4.0), "larger values of the other sign")
        yield from self._distinct(self._each(self._example, _padded), "a mask that hides the last positions")
        free = {name: size for name, size in self._sizes.items() if not self._is_derived(name)}
        groups = [[name] for name in free][:_MOST_AXES]
        # Axes that were named apart may still have to be equal.
        alike = [[name for name in free if free[name] == size] for size in dict.fromkeys(free.values())]
        groups += [each for each in alike if len(each) > 1]
        for choice in range(4):
            for names in groups:
                old = free[names[0]]
                wanted = (old + 1, old // 2, 2 * old, 1)
                low, high = self._export.limits.get(names[0], (1, 2 * old + 1))
                if max(low, 1) <= (new := wanted[choice]) <= high and new not in (old, *wanted[:choice]):
                    arrays = self._varied(self._resized(free | dict.fromkeys(names, new)), 1.0, ids=False)
                    yield Trial(arrays, f"{' = '.join(names[:3])} = {new}", names[0], (old, new))

    def _is_derived(self, name: str) -> bool:
        known = {each: self._sizes[each] for each in terms_of(name) if each in self._sizes}
        return size_of(name, known) == self._sizes[name]

    def _distinct(self, arrays: list[np.ndarray], title: str) -> Iterator[Trial]:
        if not all(map(np.array_equal, arrays, self._example)):
            yield Trial(arrays, title)

    def _each(
        self, arrays: Sequence[np.ndarray], change: Callable[[np.ndarray, str], np.ndarray]
    ) -> list[np.ndarray]:
        return [
            np.asarray(change(array, name), array.dtype) if argument.is_tensor and array.size else array
            for array, name, argument in zip(arrays, self._names, self._export.arguments)
        ]

    def _varied(self, arrays: Sequence[np.ndarray], factor: float, ids: bool = True) -> list[np.ndarray]:
        def vary(array: np.ndarray, name: str) -> np.ndarray:
            if "mask" in name or array.dtype.kind not in "fiu" or _counts_up(array):
                return array
            if array.dtype.kind == "f":
                flat = array.ndim and array.min() == array.max() and array.size > 1
                values = self._random.random(array.shape) if flat else array
                return factor * values * self._random.uniform(0.5, 0.9, array.shape)
            # Other numbers between the example's least and greatest are most likely to be valid.
            if not ids or array.max() <= 1 or array.ndim < 2:
                return array
            return self._random.integers(array.min(), array.max(), array.shape, endpoint=True)

        return self._each(arrays, vary)

    def _resized(self, sizes: dict[str, int]) -> list[np.ndarray]:
        """By repeating or cutting the example, which keeps token ids and masks valid."""
        arrays = list(self._example)
        for (at, axis), name in self._axes.items():
            array, old = arrays[at], arrays[at].shape[axis]
            if (new := size_of(name, sizes) or old) == old:
                continue
            if not old:
                arrays[at] = np.zeros((*array.shape[:axis], new, *array.shape[axis + 1 :]), array.dtype)
            elif axis == array.ndim - 1 and _counts_up(array):
                arrays[at] = array[..., :1] + np.arange(new, dtype=array.dtype)
            else:
                arrays[at] = array.take(np.arange(new) % old, axis)
        return arrays


def _counts_up(array: np.ndarray) -> bool:
    """As positions do."""
    return (
        array.dtype.kind in "iu"
        and array.ndim > 0
        and array.shape[-1] > 1
        and bool((np.diff(array) == 1).all())
    )


def _padded(array: np.ndarray, name: str) -> np.ndarray:
    is_flags = array.dtype.kind != "f" or ("mask" in name and array.flat[0] == 1)
    if array.ndim != 2 or array.shape[1] < _SHORTEST_MASK or not is_flags:
        return array
    if not array.min() == array.max() in (0, 1):
        return array
    array = array.copy()
    array[-1, -max(array.shape[1] // 4, 1) :] = not array.flat[0]
    return array
