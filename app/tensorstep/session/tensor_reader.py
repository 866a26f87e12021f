"""Tensor values, from the recording if it has them and otherwise from the target."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorstep.watch import views
from tensorstep.wire.events import Place

_ELEMENTS_PER_PULL = 1 << 22


class TensorReader:
    """Its calls block, and any thread may make them."""

    def __init__(
        self, recorded: Callable[[Place], np.ndarray | None], ask: Callable[..., views.Answer]
    ) -> None:
        self._recorded, self._ask = recorded, ask
        self._last_value: dict[Place, np.ndarray] = {}

    def view(self, place: Place, other: Place | None = None, **request: Any) -> views.Answer:
        """Answer one of `watch.views` about a tensor, from the recording if it is there, else the target.

        With `other`, the answer is about the difference from that tensor.
        """
        places, last = [place] if other is None else [place, other], self._last_value
        found = {each: last[each] if each in last else self._recorded(each) for each in places}
        if any(value is not None for value in found.values()):
            # One of a pair fitted the recording's budget, so the other is small enough to move.
            here = {each: self.value(each) if value is None else value for each, value in found.items()}
            self._last_value = dict(
                [*(item for item in last.items() if item[0] not in here), *here.items()][-2:]
            )
            return views.answer(here[place], request, None if other is None else here[other])
        return self._ask(place=place, other=other, request=request)

    def value(self, place: Place) -> np.ndarray:
        """A whole tensor, moved a piece at a time so that Pause never waits behind it."""
        pieces: list[np.ndarray] = []
        while True:
            start = len(pieces) * _ELEMENTS_PER_PULL
            about, piece = self.view(place, view="run", start=start, stop=start + _ELEMENTS_PER_PULL)
            assert piece is not None
            pieces.append(piece)
            if start + _ELEMENTS_PER_PULL >= math.prod(about["shape"]):
                return np.concatenate(pieces).reshape(about["shape"])
