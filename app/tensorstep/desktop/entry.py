"""What every desktop is told about Tensorstep."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from tensorstep import __version__
from tensorstep.system.paths import RESOURCES
from tensorstep.system.subprocesses import FROZEN

NAME = "Tensorstep"
SUMMARY = "Step through a neural network and land on the op at fault"
FILE_TYPES = {"onnx": "ONNX model", "mindir": "MindIR model", "tstep": "Tensorstep recording"}
DESKTOP_FLAG = "--from-desktop"


def icon(suffix: str) -> Path:
    return RESOURCES / "icons" / f"tensorstep.{suffix}"


def command() -> list[str]:
    """The file to open goes after it."""
    program = Path(sys.executable)
    if sys.platform == "win32":
        program = program.with_name(f"{NAME}.exe" if FROZEN else "pythonw.exe")  # these open no console
    # Without -P, a Python file beside the opened one could be imported in place of a library.
    return [str(program), *([] if FROZEN else ["-P", "-m", "tensorstep"]), "open", DESKTOP_FLAG]


def bundle_info() -> dict[str, Any]:
    """For a macOS app's Info.plist."""
    return {
        "CFBundleName": NAME,
        "CFBundleIdentifier": "org.tensorstep.Tensorstep",
        "CFBundleShortVersionString": __version__,
        "NSHighResolutionCapable": True,
        "CFBundleDocumentTypes": [
            {"CFBundleTypeName": title, "CFBundleTypeExtensions": [suffix], "CFBundleTypeRole": "Viewer"}
            for suffix, title in FILE_TYPES.items()
        ],
    }
