"""A run's watchpoints."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tensorstep.graph.model import Node, Program
from tensorstep.watch.rules import covers, rules_for_nodes
from tensorstep.watch.watchpoint import Watchpoint


class Watchlist:
    """The watchpoints of one `Session`. It gives them their ids, and tells the session of each change."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._current: dict[int, Watchpoint] = {}
        self.ever: dict[int, Watchpoint] = {}
        """Deleted ones too, since their hits may still be on the way."""

    def __iter__(self) -> Iterator[Watchpoint]:
        return iter(list(self._current.values()))

    def __len__(self) -> int:
        return len(self._current)

    @property
    def _next_id(self) -> int:
        return max(self.ever, default=0) + 1

    def get(self, watchpoint: int | None) -> Watchpoint | None:
        return None if watchpoint is None else self._current.get(watchpoint)

    def add(self, watchpoint: Watchpoint) -> Watchpoint:
        return self.update(replace(watchpoint, id=self._next_id))

    def add_missing(self, watchpoints: Iterable[Watchpoint]) -> list[Watchpoint]:
        """Add those that are not there yet, as one change."""
        added: list[Watchpoint] = []
        for each in watchpoints:
            if not any(map(each.same_as, self)):
                added.append(replace(each, id=self._next_id))
                self.restore(added[-1:])
        if added:
            self._on_change()
        return added

    def mirror(self, watchpoints: Iterable[Watchpoint]) -> None:
        """Hold these and no others. Those that are there already keep their ids."""
        wanted = [replace(each, id=0) for each in watchpoints]
        if extra := [each.id for each in self if replace(each, id=0) not in wanted]:
            self.remove(*extra)
        self.add_missing(wanted)

    @property
    def breakpoints(self) -> list[Watchpoint]:
        return [each for each in self if each.enabled and each.condition.id == "breakpoint"]

    def toggle_breakpoint(self, node: Node, program: Program) -> None:
        own = Watchpoint.create("breakpoint", rules=rules_for_nodes(program, [node]))
        covering = [each for each in self.breakpoints if covers(each.rules, node, program)]
        for each in covering:
            if each.same_as(own):
                self.remove(each.id)
            else:
                self.update(replace(each, rules=(*each.rules, *rules_for_nodes(program, [node], False))))
        if not covering:
            switched_off = next(filter(own.same_as, self), None)
            self.update(replace(own, id=switched_off.id if switched_off else self._next_id))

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
