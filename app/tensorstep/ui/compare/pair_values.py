"""A pair's two arrays, offered to the tensor viewer as a session offers its tensors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, Signal

from tensorstep.graph.model import shape_text
from tensorstep.ui.compare.links import SIDES, A, B
from tensorstep.ui.tensor.selection import Comparison, ShownTensor, measure
from tensorstep.ui.tensor.source import Source
from tensorstep.ui.worker import Result, Worker
from tensorstep.watch import views
from tensorstep.watch.stats import is_numeric, portable
from tensorstep.wire.comparison import Pair
from tensorstep.wire.events import Place

DIFFERENCE = 2


class PairValues:
    """Making it reads both arrays whole. The sides are two occurrences of one place, so they share their slice."""

    def __init__(self, pair: Pair, a: np.ndarray, b: np.ndarray) -> None:
        arrays = portable(a), portable(b)
        alike = is_numeric(arrays[A]) == is_numeric(arrays[B])
        self._arrays = [
            each.astype(np.result_type(*arrays), copy=False) if alike else each for each in arrays
        ]
        places = [pair.b._replace(occurrence=side) for side in SIDES]
        ours, theirs = (
            ShownTensor(place, pair.name, given.dtype.name, held.shape, measure(self, place), held.dtype.kind)
            for place, given, held in zip(places, (a, b), self._arrays)
        )
        if a.shape != b.shape:
            shapes = f"[{shape_text(a.shape)}] in A and [{shape_text(b.shape)}] in B"
            both = ShownTensor(
                theirs.place, pair.name, missing=f"The shapes differ, {shapes}. Choose A or B."
            )
        elif not alike:
            both = ShownTensor(
                theirs.place, pair.name, missing="One holds text and the other numbers. Choose A or B."
            )
        else:
            assert ours.stats is not None
            change = measure(self, theirs.place, other=ours.place)
            both = replace(theirs, comparison=Comparison(ours.place, ours.stats, change, 0.0))
        self.tensors = ours, theirs, both
        """By A, B and DIFFERENCE."""

    def view(self, place: Place, other: Place | None = None, **request: Any) -> views.Answer:
        arrays = self._arrays
        return views.answer(arrays[place.occurrence], request, other and arrays[other.occurrence])


class PairFetcher(QObject):
    message = Signal(str)

    def __init__(self, worker: Worker, parent: QObject) -> None:
        super().__init__(parent)
        self.target_worker = worker
        self.values: PairValues | None = None

    def pull(
        self,
        tag: str,
        work: Callable[[Source], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], object] | None = None,
    ) -> None:
        if self.values is not None:
            self.target_worker.submit(tag, partial(work, self.values), done, failed or self.message.emit)
