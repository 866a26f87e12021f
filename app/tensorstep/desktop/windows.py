"""A Start menu shortcut, and file types in the user's part of the registry."""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
import winreg
from contextlib import suppress
from pathlib import Path

from tensorstep.desktop.entry import FILE_TYPES, NAME, command, icon
from tensorstep.errors import TensorstepError

assert sys.platform == "win32"

_ASSOCIATIONS_CHANGED = 0x08000000
# The values travel in the environment, so no path is read as PowerShell.
_MAKE_SHORTCUT = (
    "$link = (New-Object -ComObject WScript.Shell).CreateShortcut($env:LINK); $link.TargetPath = $env:PROGRAM; "
    "$link.Arguments = $env:ARGUMENTS; $link.IconLocation = $env:ICON; $link.Save()"
)


def install() -> None:
    program, *arguments = command()
    values = {
        "LINK": _shortcut(),
        "PROGRAM": program,
        "ARGUMENTS": subprocess.list2cmdline(arguments),
        "ICON": icon("ico"),
    }
    environment = os.environ | {name: str(value) for name, value in values.items()}
    if subprocess.run(["powershell", "-NoProfile", "-Command", _MAKE_SHORTCUT], env=environment).returncode:
        raise TensorstepError(f"Cannot write the shortcut {_shortcut()}.")
    for suffix in FILE_TYPES:
        for path, value in _keys(suffix).items():
            with _key(path) as key:
                winreg.SetValueEx(key, "", 0, winreg.REG_SZ, value)
        # Windows takes the only program offered for a type, and asks the user if there are several.
        with _key(rf".{suffix}\OpenWithProgids") as key:
            winreg.SetValueEx(key, f"{NAME}.{suffix}", 0, winreg.REG_SZ, "")
    ctypes.windll.shell32.SHChangeNotify(_ASSOCIATIONS_CHANGED, 0, None, None)


def uninstall() -> None:
    _shortcut().unlink(missing_ok=True)
    for suffix in FILE_TYPES:
        with _key(rf".{suffix}\OpenWithProgids") as key, suppress(FileNotFoundError):
            winreg.DeleteValue(key, f"{NAME}.{suffix}")
        for path in reversed(_keys(suffix)):
            with suppress(FileNotFoundError):
                winreg.DeleteKey(winreg.HKEY_CURRENT_USER, rf"Software\Classes\{path}")
    ctypes.windll.shell32.SHChangeNotify(_ASSOCIATIONS_CHANGED, 0, None, None)


def _keys(suffix: str) -> dict[str, str]:
    """Parents first."""
    own = f"{NAME}.{suffix}"
    return {
        own: FILE_TYPES[suffix],
        rf"{own}\DefaultIcon": str(icon("ico")),
        rf"{own}\shell": "open",
        rf"{own}\shell\open": "",
        rf"{own}\shell\open\command": f'{subprocess.list2cmdline(command())} "%1"',
    }


def _key(path: str) -> winreg.HKEYType:
    return winreg.CreateKey(winreg.HKEY_CURRENT_USER, rf"Software\Classes\{path}")


def _shortcut() -> Path:
    return Path(os.environ["APPDATA"], "Microsoft", "Windows", "Start Menu", "Programs", f"{NAME}.lnk")
