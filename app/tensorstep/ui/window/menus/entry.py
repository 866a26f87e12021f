"""One command."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    id: str
    text: str
    run: Callable[[], object]
    enabled: Callable[[], object] = lambda: True
    shortcut: str = ""
    icon: str = ""
    tone: str = "text"
    checked: Callable[[], bool] | None = None
    submenu: str = ""
    starts_group: bool = False
    why_not: Callable[[], str] = lambda: ""
    """A few words that disable the command and stand beside its text, or none."""
