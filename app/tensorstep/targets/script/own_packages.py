"""Which installed package is the user's own: the one that `python -m` or a console script starts."""

from __future__ import annotations

import contextlib
import os
import re
import sys

_INSTALLED = ("site-packages", "dist-packages")
_IMPORT = re.compile(r"^from (\w+)[\w.]* import ", re.M)
# These run the user's code, and are not it.
_LAUNCHERS = re.compile(
    r"_?pytest|py|torch\w*|accelerate|deepspeed|(pytorch_)?lightning\w*|ipykernel\w*|IPython|jupyter\w*|nb\w+"
    r"|papermill|coverage|debugpy|hydra|ray|submitit|wandb|joblib|execnet|tensorstep"
)


def installed_package(file: str) -> str | None:
    """The top-level package of a file that is installed, else None."""
    parts = file.split(os.sep)
    at = max((index for index, part in enumerate(parts[:-1]) if part in _INSTALLED), default=None)
    return None if at is None else parts[at + 1].removesuffix(".py")


def started_package() -> str | None:
    """A process that multiprocessing spawned has its parent's `sys.argv`, and so gives the same answer."""
    program = sys.argv[0] if sys.argv else ""
    name = installed_package(program)
    if program == "-m":  # the package is still being imported
        option = sys.orig_argv[-len(sys.argv)]
        name = option.removeprefix("-m").partition(".")[0]
    elif name is None and is_console_script(program):
        with contextlib.suppress(OSError), open(program, encoding="utf-8", errors="replace") as file:
            name = next(iter(_IMPORT.findall(file.read(2000))), None)
    return None if name is None or _LAUNCHERS.fullmatch(name) else name


def is_console_script(file: str) -> bool:
    folder, name = os.path.split(os.path.abspath(file))
    return not name.endswith(".py") and os.path.basename(folder) in ("bin", "Scripts")
