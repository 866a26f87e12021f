"""A run's watchpoints."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tensorstep.watch.watchpoint import Watchpoint


class Watchlist:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._current: dict[int, Watchpoint] = {}
        self.ever: dict[int, Watchpoint] = {}
        """Deleted ones too, since their hits may still be on the way."""

    def __iter__(self) -> Iterator[Watchpoint]:
        return iter(list(self._current.values()))

    def __len__(self) -> int:
        return len(self._current)

    def get(self, watchpoint: int | None) -> Watchpoint | None:
        return None if watchpoint is None else self._current.get(watchpoint)

    def add(self, watchpoint: Watchpoint) -> Watchpoint:
        return self.update(replace(watchpoint, id=max(self.ever, default=0) + 1))

    def update(self, watchpoint: Watchpoint) -> Watchpoint:
        self.restore([watchpoint])
        self._on_change()
        return watchpoint

    def restore(self, watchpoints: Iterable[Watchpoint]) -> None:
        given = {each.id: each for each in watchpoints}
        # New dictionaries, because other threads read the old ones.
        self._current, self.ever = self._current | given, self.ever | given

    def remove(self, *ids: int) -> None:
        self._current = {key: each for key, each in self._current.items() if key not in ids}
        self._on_change()
