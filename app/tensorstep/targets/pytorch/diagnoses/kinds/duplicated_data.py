"""Loader workers, or the ranks of a job, all make the same batches or augmentations."""

from __future__ import annotations

import mmap
import random
import sys
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.datasets import held_by, under_subsets
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    users_line,
)
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.script.frames import user_stack
from tensorstep.wire.diagnoses import DUPLICATED_DATA

_MOST_WORKERS, _BATCHES_NOTED = 64, 3
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)


class DuplicatedData(Kind):
    """Ranks cannot see each other, so each notes its first batches, and the session compares them."""

    name = DUPLICATED_DATA

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._first: int | None = None
        self._drew_from = memoryview(mmap.mmap(-1, 8 * _MOST_WORKERS)).cast("Q")
        """Shared with forked workers: the state of a generator as each first drew from it."""
        self._has_fetched = False

    def wrappers(self) -> Sequence[tuple[Any, str, Any]]:
        return [(torch.utils.data._utils.fetch._MapDatasetFetcher, "fetch", self._fetch_in_worker)]

    def _fetch_in_worker(self, original: Any, fetcher: Any, indices: Any) -> Any:
        worker = torch.utils.data.get_worker_info()
        if worker is None or self._has_fetched or worker.id >= _MOST_WORKERS:
            return original(fetcher, indices)
        self._has_fetched, before = True, _states(fetcher.dataset)
        batch = original(fetcher, indices)
        now = _states(fetcher.dataset)
        self._drew_from[worker.id] = next(
            (state for name, state in before.items() if now.get(name, state) != state), 0
        )
        return batch

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        workers, count = iterator._num_workers, iterator._num_yielded
        if workers < 2 or count > 2:
            return
        first, self._first = self._first, _fingerprint(batch)
        if count < 2:
            return
        if first is not None and first == self._first and iterator._dataset_kind == 1:
            self.report(
                f"Each of the {workers} loader workers yields the same batches, so every record comes {workers} times",
                "Give each worker its share in __iter__, by torch.utils.data.get_worker_info().",
                _line_of(iterator._dataset, "__iter__"), related=[("the batches are fetched here", users_line())],
            )  # fmt: skip
        elif self._drew_from[0] and self._drew_from[0] == self._drew_from[1]:
            self.report(
                f"Each of the {workers} loader workers draws the same random numbers: the data set's generator was "
                "copied into all of them with one state",
                "Seed it in a worker_init_fn from torch.initial_seed(), or use PyTorch's own random functions.",
                _line_of(iterator._dataset, "__getitem__"), related=[("the batches are fetched here", users_line())],
            )  # fmt: skip
        self._drew_from[0] = self._drew_from[1] = 0

    def model_called(self, model: Any, inputs: Any) -> None:
        info = self.facts.target.info
        if len(info.first_batches) < _BATCHES_NOTED and torch.is_grad_enabled() and _is_data_parallel(model):
            line = users_line()
            self.facts.target.update_info(
                first_batches=[*info.first_batches, _fingerprint(inputs)],
                first_batch_line=line and list(line),
            )


def _is_data_parallel(model: Any) -> bool:
    """Ranks that split the model between them are meant to have the same batch."""
    return (
        isinstance(model, torch.nn.parallel.DistributedDataParallel)
        and model.process_group.size() == torch.distributed.get_world_size() > 1
    )


def _fingerprint(batch: Any) -> int | None:
    """None for one that says too little."""
    heads = [each.detach().flatten()[:4096].tolist() for each in tensors_in(batch) if stored(each) is each]
    return zlib.crc32(repr(heads).encode()) if any(len({*each}) >= 4 for each in heads) else None


def _states(dataset: Any, depth: int = 3) -> dict[str, int]:
    held: dict[Any, Any] = dict(enumerate(dataset[:16])) if type(dataset) is list else held_by(dataset)
    found = {}
    for name, each in held.items():
        if issubclass(type(each), _GENERATORS):
            state = (
                each.bit_generator.state
                if isinstance(each, np.random.Generator)
                else each.getstate()
                if isinstance(each, random.Random)
                else each.get_state()
            )
            found[str(name)] = 1 + zlib.crc32(
                repr(state.tolist() if isinstance(state, torch.Tensor) else state).encode()
            )
        elif depth and not issubclass(type(each), (type(sys), type)):
            found |= {f"{name}.{inner}": state for inner, state in _states(each, depth - 1).items()}
    return found


def _line_of(dataset: Any, method: str) -> Frame | None:
    code = getattr(getattr(type(under_subsets(dataset)), method, None), "__code__", None)
    return (
        next(iter(user_stack([(code.co_filename, code.co_firstlineno, method)] if code else ())), None)
        or users_line()
    )
