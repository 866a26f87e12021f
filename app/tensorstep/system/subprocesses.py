"""Starting Tensorstep's own helper processes, from a checkout, an install or a frozen app."""

import sys
from pathlib import Path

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
