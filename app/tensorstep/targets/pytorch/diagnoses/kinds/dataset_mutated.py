"""The stored data is edited in place on its way to the model, again and again."""

from __future__ import annotations

import sys
import weakref
import zlib
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np
import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.datasets import held_by, under_subsets
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
)
from tensorstep.targets.pytorch.operators import Invocation, tensors_in
from tensorstep.targets.pytorch.producers import memory_of
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.script.frames import is_users, positions, user_stack

_MOST_BYTES, _MOST_PARTS = 64 << 20, 64
_ADVICE = "Work on a copy: write x = x - mean in place of x -= mean, or call clone() or copy() first."


class DatasetMutated(Kind):
    name = "dataset-mutated"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._changed_in: dict[int, int] = {}
        """By the id of a data set, how many epochs have changed it. Filling a cache changes only the first."""
        self._watched: tuple[dict[str, Any], dict[str, int]] | None = None
        self._line: Frame | None = None
        self._latest: Frame | None = None
        self._edit: tuple[Any, Any, float] | None = None
        self._edited: dict[Any, float] = {}

    def before_fetch(self, iterator: Any) -> None:
        dataset, self._watched = iterator._dataset, None
        if iterator._num_yielded or iterator._num_workers or self._changed_in.get(id(dataset), 0) < 0:
            return
        arrays = dict(_stored_arrays(dataset))
        self._watched = arrays, _checksums(arrays)
        if self._changed_in.get(id(dataset)) and sys.gettrace() is None:
            sys.settrace(self._trace)

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        if sys.gettrace() == self._trace:
            sys.settrace(None)
        if self._watched is None:
            return
        (arrays, before), self._watched, key = self._watched, None, id(iterator._dataset)
        changed = [name for name, now in _checksums(arrays).items() if now != before[name]]
        self._changed_in[key] = self._changed_in.get(key, 0) + 1 if changed else -1
        if self._changed_in[key] >= 2 and self._line:
            self._found(
                f"reading a batch changed `{changed[0].partition('[')[0]}` in this epoch and in the one before",
                self._line,
            )

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        """Finds the line, whether PyTorch or NumPy does the writing."""
        if self._watched is None or self._line or not is_users(frame.f_code.co_filename):
            return None
        if _checksums(self._watched[0]) != self._watched[1]:
            self._line = self._latest
        self._latest = next(iter(user_stack(positions(frame, None))), None)
        return self._trace

    def before_edit(self, invocation: Invocation, tensor: Any) -> None:
        is_part = (
            stored(tensor) is tensor
            and tensor.is_floating_point()
            and not tensor.requires_grad
            and tensor.numel() > 1
        )
        if (
            is_part
            and tensor.is_cpu
            and (tensor._base is not None or not tensor.untyped_storage().resizable())
        ):
            key = (positions(invocation.frame, None), tensor.data_ptr(), tensor.shape)
            if key in self._edited or len(self._edited) < _MOST_PARTS:
                self._edit = key, weakref.ref(tensor), float(tensor.double().sum())

    def model_called(self, model: Any, inputs: Any) -> None:
        edit, self._edit = self._edit, None
        if (
            edit is None
            or (tensor := edit[1]()) is None
            or memory_of(tensor) not in map(memory_of, tensors_in(inputs))
        ):
            return
        (key, _, before), after = edit, float(tensor.double().sum())
        is_whole = tensor._base is not None and tensor._base.numel() == tensor.numel()
        if self._edited.get(key) == before != after and not is_whole:
            self._found(
                f"the same {tensor.numel():,} stored values are edited here a second time",
                next(iter(user_stack(key[0])), None),
            )
        self._edited[key] = after

    def _found(self, evidence: str, line: Frame | None) -> None:
        self.report(
            f"The data set is changed in place, so the change builds up with every epoch: {evidence}",
            _ADVICE,
            line,
        )


def _stored_arrays(dataset: Any) -> Iterator[tuple[str, Any]]:
    left = _MOST_BYTES
    for name, value in held_by(under_subsets(dataset)).items():
        for each in value[:1000] if type(value) in (list, tuple) else [value]:
            is_tensor = (
                type(each) is torch.Tensor
                and stored(each) is each
                and each.is_floating_point()
                and each.numel()
            )
            if (is_tensor or (type(each) is np.ndarray and each.dtype.kind == "f")) and (
                left := left - each.nbytes
            ) >= 0:
                yield name + f"[{id(each)}]" * (each is not value), each


def _checksums(arrays: dict[str, Any]) -> dict[str, int]:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        found = {
            name: each
            if isinstance(each, np.ndarray)
            else np.from_dlpack(each.detach().cpu().contiguous().view(-1).view(torch.uint8))
            for name, each in arrays.items()
        }
        return {name: zlib.crc32(np.ascontiguousarray(each).data) for name, each in found.items()}
