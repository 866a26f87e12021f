"""The steps that have hits, thinned to what a slider can show."""

from __future__ import annotations

from tensorstep.recording.recording import Recording, StoredHit

_MOST_STEPS = 2000
_HITS_PER_READ = 10_000


class HitSteps:
    """Reads only the hits that are new, unless a recheck has replaced the old ones."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._count = 0
        self._last: list[StoredHit] = []
        self._steps: list[int] = []

    def read(self, recording: Recording) -> tuple[list[int], bool]:
        """The first such step of each stretch, and whether more hits wait to be read."""
        if self._count and recording.hits(1, self._count - 1) != self._last:
            self._forget()
        hits = recording.hits(_HITS_PER_READ, self._count)
        self._count, self._last = self._count + len(hits), hits[-1:] or self._last
        self._steps = sorted({*self._steps, *(max(hit.place.step, 0) for hit in hits)})
        if len(self._steps) > _MOST_STEPS:
            stretch = 2 * self._steps[-1] // _MOST_STEPS + 1
            self._steps = sorted({step // stretch: step for step in reversed(self._steps)}.values())
        return self._steps, len(hits) == _HITS_PER_READ
