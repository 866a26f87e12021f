"""`tensorstep install-desktop`."""

from __future__ import annotations

import importlib
import sys

from tensorstep.cli.output import say
from tensorstep.desktop.entry import FILE_TYPES
from tensorstep.errors import TensorstepError


def run_install_desktop(undo: bool) -> None:
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    desktop = importlib.import_module(f"tensorstep.desktop.{system}")
    try:
        desktop.uninstall() if undo else desktop.install()
    except OSError as error:
        raise TensorstepError(f"Cannot change {error.filename or 'the desktop'}: {error.strerror}.") from None
    types = ", ".join(f".{suffix}" for suffix in FILE_TYPES)
    say(
        "Tensorstep's menu entry and file types are removed."
        if undo
        else f"Tensorstep is in the applications menu, and opens {types} files. --undo takes that back."
    )
