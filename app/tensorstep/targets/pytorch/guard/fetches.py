"""Which records each recent batch was made of, so that a batch with a NaN in it can be made again under the tracer."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from torch.utils.data.dataloader import _DatasetKind

from tensorstep.targets.pytorch.guard.surroundings import Generators
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.steps import MOST_ENDS
from tensorstep.targets.script.frames import Position

_TENSORS_KEPT = 1024


class Fetch(NamedTuple):
    repeat: Callable[[], Any]
    indices: Any
    """Of the records in the data set."""
    generators: Generators
    path: tuple[Position, ...]
    slot: int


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

    def note_batch(
        self, iterator: Any, batch: Any, generators: Generators, path: tuple[Position, ...]
    ) -> None:
        asked = self._asked.get(iterator, deque())
        # Those that are still on their way are last. Any before this batch's were fetched while the run was traced.
        while len(asked) > getattr(iterator, "_send_idx", 0) - getattr(iterator, "_rcvd_idx", 0) + 1:
            asked.popleft()
        indices = asked.popleft() if asked else None
        if (
            indices is None
            or iterator._dataset_kind != _DatasetKind.Map
            or not getattr(iterator, "_in_order", True)
        ):
            return
        parts = iterator._dataset, iterator._auto_collation, iterator._collate_fn, iterator._drop_last
        repeat = partial(_fetch, parts, indices)
        for slot, tensor in enumerate(islice(tensors_in(batch), MOST_ENDS)):
            self._remember(tensor, Fetch(repeat, indices, generators, path, slot))
        while len(self._by_tensor) > _TENSORS_KEPT:
            self._by_tensor.pop(next(iter(self._by_tensor)))

    def of(self, tensor: Any) -> Fetch | None:
        found = self._by_tensor.get(id(tensor))
        return found[1] if found is not None and found[0]() is tensor else None

    def indices_of(self, tensor: Any) -> Any:
        return (fetch := self.of(tensor)) and fetch.indices

    def note_copy(self, tensor: Any, copy: Any) -> None:
        if (fetch := self.of(tensor)) is not None:
            self._remember(copy, fetch)

    def _remember(self, tensor: Any, fetch: Fetch) -> None:
        key = id(tensor)
        self._by_tensor[key] = weakref.ref(tensor, partial(self._by_tensor.pop, key)), fetch


def _fetch(parts: tuple[Any, ...], indices: Any) -> Any:
    return _DatasetKind.create_fetcher(_DatasetKind.Map, *parts).fetch(indices)
