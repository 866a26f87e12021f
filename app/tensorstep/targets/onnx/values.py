"""The values that ONNX has besides tensors, and how the agent is to look at them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorstep.watch.stats import Change, Stats
from tensorstep.watch.tensor_adapter import Spec, TensorAdapter


class TensorList(list[np.ndarray]):
    """A sequence. Unlike a list it can carry taint, and knows its type when empty. An optional is its value or None."""

    def __init__(self, tensors: Iterable[np.ndarray] = (), dtype: Any = np.float32) -> None:
        super().__init__(tensors)
        self.dtype = np.dtype(self[0].dtype if self else dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        """Tensors of one shape are shown stacked, and others end to end."""
        if self and all(each.shape == self[0].shape for each in self):
            return len(self), *self[0].shape
        return (sum(each.size for each in self),)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self)

    def joined(self) -> np.ndarray:
        return np.concatenate([np.empty(0, self.dtype), *(each.ravel() for each in self)]).reshape(self.shape)


def shown(value: Any) -> Any:
    """Maps pass from op to op unseen."""
    return value if isinstance(value, (np.ndarray, TensorList)) else None


def dense(value: Any) -> Any:
    return value.joined() if type(value) is TensorList else value


class OnnxAdapter(TensorAdapter):
    def array(self, value: Any) -> np.ndarray:
        return super().array(dense(value))

    def spec(self, value: Any) -> Spec:
        return (
            (TensorAdapter.spec(self, np.empty(0, value.dtype))[0], value.shape)
            if type(value) is TensorList
            else TensorAdapter.spec(self, value)
        )

    def faults(self, value: Any) -> int:
        return TensorAdapter.faults(self, value.joined() if type(value) is TensorList else value)

    def stats(self, value: Any) -> Stats:
        return super().stats(dense(value))

    def change(self, value: Any, before: Any) -> Change:
        return super().change(dense(value), dense(before))

    def copy(self, value: Any) -> Any:
        return super().copy(dense(value))
