"""What comes back at the next start. Qt reads the file once, and writes it when the window is idle."""

from __future__ import annotations

import json
from typing import Any, TypeVar

from PySide6.QtCore import QSettings

from tensorstep.paths import own_folder

_RECENT_KEPT = 8
Value = TypeVar("Value")


class Settings:
    def __init__(self) -> None:
        self._file = QSettings(str(own_folder("config") / "settings.ini"), QSettings.Format.IniFormat)

    def get(self, key: str, default: Value) -> Value:
        """A damaged entry counts as a missing one."""
        try:
            value = json.loads(str(self._file.value(key)))
        except ValueError:
            return default
        return value if type(value) is type(default) else default

    def set(self, key: str, value: Any) -> None:
        self._file.setValue(key, json.dumps(value))

    def save(self) -> None:
        self._file.sync()

    @property
    def recent(self) -> list[str]:
        return [each for each in self.get("recent", list[Any]()) if isinstance(each, str)]

    def remember(self, target: str) -> None:
        self.set("recent", list(dict.fromkeys([target, *self.recent]))[:_RECENT_KEPT])
