"""Which records each recent batch was made of, to name the one at fault or to make the batch again."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

from torch import Tensor
from torch.utils.data import Subset
from torch.utils.data.dataloader import _DatasetKind

from tensorstep.targets.pytorch.operators import MOST_ENDS, tensors_in
from tensorstep.targets.script.frames import Position

_TENSORS_KEPT = 1024
_REORDERS = frozenset(("sort", "sorted", "argsort", "shuffle", "reverse", "reversed", "randperm"))
_MOST_FIELDS, _LONGEST_FIELD = 3, 80


class Fetch(NamedTuple):
    """One tensor of a batch."""

    parts: tuple[Any, ...]
    """The data set, and how its loader collates."""
    indices: Any
    """Of the records in the data set. None if the loader does not go by indices."""
    generators: Any
    """Their states before the fetch, if the guard may have to repeat it."""
    path: tuple[Position, ...]
    fields: dict[Any, Any]
    """The batch's lists of texts and of whole numbers, by their keys."""
    slot: int = 0
    key: str | int | None = None

    def repeat(self) -> Any:
        return _DatasetKind.create_fetcher(_DatasetKind.Map, *self.parts).fetch(self.indices)

    def record(self, row: int, rows: int) -> tuple[Any, int | None]:
        """The data set under all subsets, and the index there of one of the batch's `rows`."""
        dataset, _, collate, _ = self.parts
        indices = [self.indices] if isinstance(self.indices, Integral) else self.indices
        code = getattr(collate, "__code__", None) or getattr(type(collate).__call__, "__code__", None)
        if indices is None or len(indices) != rows or not _REORDERS.isdisjoint(getattr(code, "co_names", ())):
            return dataset, None
        index = indices[row]
        while isinstance(dataset, Subset):
            dataset, index = dataset.dataset, dataset.indices[index]
        return dataset, int(index) if isinstance(index, (Integral, Tensor)) else None

    def describe(self, row: int, rows: int) -> str:
        """The record's short plain fields."""
        fields = {key: values[row] for key, values in self.fields.items() if len(values) == rows}
        dataset, index = self.record(row, rows)
        if index is not None and type(dataset).__module__.startswith("torchvision.datasets.folder"):
            fields["path"] = str(dataset.samples[index][0])
        texts = [
            f"{key} " * isinstance(key, str) + (f'"{value}"' if isinstance(value, str) else str(value))
            for key, value in sorted(fields.items(), key=lambda each: not isinstance(each[1], str))
            if len(str(value)) <= _LONGEST_FIELD
        ]
        return ", ".join(texts[:_MOST_FIELDS])


class Fetches:
    def __init__(self) -> None:
        self._asked: weakref.WeakKeyDictionary[Any, deque[Any]] = weakref.WeakKeyDictionary()
        self._by_tensor: dict[int, tuple[weakref.ref[Any], Fetch]] = {}

    def next_index(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        """Workers are asked some batches ahead, and deliver in the same order."""
        indices = original(iterator)
        self._asked.setdefault(iterator, deque(maxlen=_TENSORS_KEPT)).append(indices)
        return indices

    def reset(self, original: Callable[..., None], iterator: Any, *args: Any, **kwargs: Any) -> None:
        self._asked.pop(iterator, None)
        original(iterator, *args, **kwargs)

    def note_batch(self, iterator: Any, batch: Any, generators: Any, path: tuple[Position, ...]) -> None:
        asked = self._asked.get(iterator, deque())
        # Those that are still on their way are last. Any before this batch's were fetched while the run was traced.
        while len(asked) > getattr(iterator, "_send_idx", 0) - getattr(iterator, "_rcvd_idx", 0) + 1:
            asked.popleft()
        indices = asked.popleft() if asked else None
        if iterator._dataset_kind != _DatasetKind.Map or not getattr(iterator, "_in_order", True):
            indices = None
        parts = iterator._dataset, iterator._auto_collation, iterator._collate_fn, iterator._drop_last
        items = list(_items(batch))
        keys = {id(value): key for key, value in items}
        fields = {key: plain for key, value in items if (plain := _plain_values(key, value))}
        for slot, tensor in enumerate(islice(tensors_in(batch), MOST_ENDS)):
            self._remember(
                tensor, Fetch(parts, indices, generators, path, fields, slot, keys.get(id(tensor)))
            )
        while len(self._by_tensor) > _TENSORS_KEPT:
            self._by_tensor.pop(next(iter(self._by_tensor)))

    def of(self, tensor: Any) -> Fetch | None:
        found = self._by_tensor.get(id(tensor))
        return found[1] if found is not None and found[0]() is tensor else None

    def alive(self) -> list[Any]:
        """The tensors that the script still has, the oldest first."""
        return [tensor for held, _ in list(self._by_tensor.values()) if (tensor := held()) is not None]

    def indices_of(self, tensor: Any) -> Any:
        return (fetch := self.of(tensor)) and fetch.indices

    def note_copy(self, tensor: Any, copy: Any) -> None:
        if (fetch := self.of(tensor)) is not None:
            self._remember(copy, fetch)

    def _remember(self, tensor: Any, fetch: Fetch) -> None:
        key = id(tensor)
        self._by_tensor[key] = weakref.ref(tensor, partial(self._by_tensor.pop, key)), fetch


def _items(batch: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(batch, Mapping):
        yield from islice(batch.items(), MOST_ENDS)
    elif isinstance(batch, (list, tuple)):
        yield from zip(getattr(batch, "_fields", range(MOST_ENDS)), batch)


def _plain_values(key: Any, value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return value if value and isinstance(value[0], (str, int)) else None
    is_named_number = isinstance(key, str) and type(value) is Tensor and value.dim() == 1 and value.is_cpu
    return (
        value.tolist() if is_named_number and not value.is_floating_point() and len(value) <= 4096 else None
    )
