"""A table of bounded size."""

from __future__ import annotations

from typing import Any

_GENERATION = 20_000


class Recent(dict[Any, Any]):
    """A mapping that forgets what has not been used for long. Write with `put`. An unknown key reads as None."""

    def __init__(self, size: int = _GENERATION) -> None:
        self._size = size
        self._old: dict[Any, Any] = {}

    def __missing__(self, key: Any) -> Any:
        if (value := self._old.get(key)) is not None:
            self.put(key, value)
        return value

    def put(self, key: Any, value: Any) -> None:
        if len(self) >= self._size:
            self._old = self.copy()
            self.clear()
        self[key] = value
