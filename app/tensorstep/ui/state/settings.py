"""What comes back at the next start. Qt reads the file once, and writes it when the window is idle.

Later releases must read what this one writes: tests/ui/settings-0.1.ini is a sample. See docs/settings.md.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import time
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QByteArray, QSettings

from tensorstep.system.paths import own_folder
from tensorstep.wire.launch import Launch

_RECENT_KEPT, _TARGETS_KEPT = 8, 50
_COMMAND_KEYS = {"target": str, "command": list, "folder": str, "variables": dict, "packages": list}
Value = TypeVar("Value")


def settings_path() -> Path:
    return own_folder("config") / "settings.ini"


class Settings:
    """The user's preferences, recent files and per-target state, kept in settings.ini. GUI thread."""

    def __init__(self) -> None:
        self._file = QSettings(str(settings_path()), QSettings.Format.IniFormat)

    def get(self, key: str, default: Value) -> Value:
        """A damaged entry counts as a missing one."""
        try:
            value = json.loads(str(self._file.value(key)))
        except ValueError:
            return default
        return value if type(value) is type(default) else default

    def set(self, key: str, value: Any) -> None:
        self._file.setValue(key, json.dumps(value))

    def get_bytes(self, key: str) -> QByteArray:
        """Empty if missing or damaged. Qt trusts what it restores from, so zlib's checksum comes first."""
        try:
            return QByteArray(zlib.decompress(base64.b64decode(self.get(key, ""))))
        except (ValueError, zlib.error):
            return QByteArray()

    def set_bytes(self, key: str, value: QByteArray) -> None:
        self.set(key, base64.b64encode(zlib.compress(value.data())).decode())

    def save(self) -> None:
        self._file.sync()

    @property
    def theme(self) -> str:
        mode = self.get("theme", "")
        return mode if mode in ("light", "dark") else "system"

    @property
    def recent(self) -> list[str]:
        return [each for each in self.get("recent", list[Any]()) if isinstance(each, str)]

    def remember(self, target: str) -> None:
        self.set("recent", list(dict.fromkeys([target, *self.recent]))[:_RECENT_KEPT])

    @property
    def commands(self) -> list[Launch]:
        """The latest first."""
        return [launch for each in self.get("commands", list[Any]()) if (launch := _stored_command(each))]

    def remember_command(self, launch: Launch) -> None:
        others = [each for each in self.commands if each.identity != launch.identity]
        kept = [replace(launch, folder=os.path.abspath(launch.folder or "")), *others][:_RECENT_KEPT]
        self.set("commands", [{key: getattr(each, key) for key in _COMMAND_KEYS} for each in kept])

    def of_target(self, target: str) -> dict[str, Any]:
        return self.get(_target_key(target), dict[str, Any]())

    def note_for_target(self, target: str, **changes: Any) -> None:
        """Each target has a key of its own, so that two windows do not undo each other's changes."""
        entry = self.of_target(target) | changes | {"target": target, "changed": time.time()}
        self.set(_target_key(target), entry)
        keys = [key for key in self._file.allKeys() if key.startswith("targets/")]
        if len(keys) > _TARGETS_KEPT:
            self._file.remove(min(keys, key=self._changed_at))

    def _changed_at(self, key: str) -> float:
        changed = self.get(key, dict[str, Any]()).get("changed")
        return changed if isinstance(changed, float) else 0


def _stored_command(entry: object) -> Launch | None:
    if not isinstance(entry, dict) or any(
        type(entry.get(key)) is not kind for key, kind in _COMMAND_KEYS.items()
    ):
        return None
    words = [*entry["command"], *entry["packages"], *entry["variables"].values()]
    sound = entry["command"] and all(isinstance(each, str) for each in words)
    return Launch(**{key: entry[key] for key in _COMMAND_KEYS}) if sound else None


def _target_key(target: str) -> str:
    return "targets/" + hashlib.sha256(os.fsencode(target)).hexdigest()[:16]
