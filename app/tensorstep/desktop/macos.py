"""A small app in the user's Applications folder that starts the installed Tensorstep."""

from __future__ import annotations

import plistlib
import shlex
import shutil
from pathlib import Path

from tensorstep.desktop.entry import NAME, bundle_info, command, icon
from tensorstep.errors import TensorstepError

_LAUNCHER = "launch"


def install() -> None:
    uninstall()
    contents = _app() / "Contents"
    for folder in ("MacOS", "Resources"):
        (contents / folder).mkdir(parents=True)
    launcher = contents / "MacOS" / _LAUNCHER
    launcher.write_text(f"#!/bin/sh\nexec {shlex.join(command())}\n", "utf-8")
    launcher.chmod(0o755)
    shutil.copy(icon("icns"), contents / "Resources")
    own = {
        "CFBundleExecutable": _LAUNCHER,
        "CFBundleIconFile": icon("icns").name,
        "CFBundlePackageType": "APPL",
    }
    (contents / "Info.plist").write_bytes(plistlib.dumps(bundle_info() | own))


def uninstall() -> None:
    if (_app() / "Contents" / "MacOS" / _LAUNCHER).exists():
        shutil.rmtree(_app())
    elif _app().exists():
        raise TensorstepError(f"{_app()} was not made by install-desktop, so it was left as it is.")


def _app() -> Path:
    return Path.home() / "Applications" / f"{NAME}.app"
