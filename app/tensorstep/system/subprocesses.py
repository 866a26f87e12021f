"""Starting Tensorstep's own helper processes, from a checkout, an install or a frozen app."""

import shlex
import sys
from pathlib import Path

from tensorstep.errors import TensorstepError

FROZEN = hasattr(sys, "frozen")
HELPER_FLAG = "--tensorstep-helper"
BOOT_SCRIPT = Path(__file__).parents[1] / "boot.py"
STARTUP_FOLDER = BOOT_SCRIPT.parent / "targets" / "startup"
"""It holds only the `sitecustomize` through which the processes under a command are watched."""


def helper_command(helper: str, python: str | None = None) -> list[str]:
    """The command that runs a helper of `boot.HELPERS`, in the given interpreter or in our own."""
    if python is None and FROZEN:
        return [sys.executable, HELPER_FLAG, helper]
    return [python or sys.executable, str(BOOT_SCRIPT), helper]


def split_words(text: str) -> list[str]:
    """A typed command line as its words. On Windows a backslash is part of a path."""
    try:
        return shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)
    except ValueError as error:
        raise TensorstepError(f"Cannot read {text}: {str(error).lower()}.") from None
