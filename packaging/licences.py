"""Gather the licence of everything that goes into the desktop app."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

_IS_LICENCE = re.compile(r"licen[cs]e|copying|notice|sboms/", re.IGNORECASE)
_BUILD_TOOLS = {"pip", "setuptools", "altgraph", "macholib", "pefile", "pyinstaller-hooks-contrib"}
_PREFACE = """Tensorstep's desktop app holds the packages below. Each has a folder here with its licence.

Qt and PySide6 are used under the GNU LGPL version 3, whose text is in the folder Qt. They are separate shared libraries
in the folder PySide6, which you may replace. Their source is at https://code.qt.io, and Graphviz's at https://graphviz.org.

"""


def gather(binaries: Iterable[tuple[str, str, str]], folder: Path) -> list[tuple[str, str, str]]:
    """Takes and gives PyInstaller's entries: the place in the app, the source and the kind."""
    shutil.rmtree(folder, ignore_errors=True)
    python = [Path(each, "LICENSE.txt") for each in (sysconfig.get_path("stdlib"), sys.base_prefix)]
    files = {"Qt": list(Path(__file__).with_name("qt-licence").iterdir()), "Python": python}
    lines = [f"Python {sys.version.split()[0]}: PSF-2.0"]
    for package in metadata.distributions():
        if package.name.lower() not in _BUILD_TOOLS:
            named = (each for each in package.files or () if _IS_LICENCE.search(each.as_posix()))
            files[package.name] = [
                Path(each.locate()) for each in named if each.suffix not in (".py", ".pyc")
            ]
            lines.append(f"{package.name} {package.version}: {_licence_name(package)}")
    for name in _debian_packages(source for _, source, _ in binaries):
        files[name] = [Path("/usr/share/doc", name, "copyright")]
        lines.append(f"{name}: a library of the system that the app was built on")
    for name, paths in files.items():
        (folder / name).mkdir(parents=True)
        for path in filter(Path.is_file, paths):
            copy = folder / name / path.name
            shutil.copyfile(
                path, copy.with_name(f"{path.parent.name}-{path.name}") if copy.exists() else copy
            )
    (folder / "README.txt").write_text(_PREFACE + "\n".join(sorted(lines, key=str.lower)) + "\n", "utf-8")
    return [
        (str(each.relative_to(folder.parent)), str(each), "DATA")
        for each in folder.rglob("*")
        if each.is_file()
    ]


def _licence_name(package: metadata.Distribution) -> str:
    stated = [*package.metadata.get_all("License-Expression", []), *package.metadata.get_all("License", [])]
    return stated[0] if stated and "\n" not in stated[0] else "see its folder"


def _debian_packages(libraries: Iterable[str]) -> set[str]:
    patterns = [f"*/{Path(each).name}" for each in libraries if each.startswith(("/lib", "/usr/lib"))]
    if not patterns or not shutil.which("dpkg"):
        return set()
    owners = subprocess.run(["dpkg", "-S", *patterns], capture_output=True, text=True, check=False).stdout
    return set(re.findall(r"^([a-z0-9.+-]+):", owners, re.MULTILINE))
