"""The Python that runs a user's script."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import replace

from tensorstep.errors import TensorstepError
from tensorstep.system.subprocesses import FROZEN
from tensorstep.wire.launch import Launch, is_script

_OLDEST = (3, 10)
_SECONDS_TO_ANSWER = 30
_IN_AN_ENVIRONMENT = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe", "python", "python3")
# Any Python can run this, however old. The working folder is not on a script's path.
_QUESTION = """
import sys
sys.path[:] = filter(None, sys.path)
print("python %d.%d" % sys.version_info[:2])
import importlib.util
print("numpy " + ("found" if importlib.util.find_spec("numpy") else "missing"))
"""


def chosen_interpreter(text: str | None) -> str | None:
    """None stands for Tensorstep's own. The desktop app's has no PyTorch, so it takes the one on PATH."""
    if text is not None:
        return find_interpreter(text)
    found = shutil.which("python") or shutil.which("python3") if FROZEN else None
    if FROZEN and found is None:
        raise TensorstepError(
            "There is no Python on PATH: choose the script's interpreter (--python on the command line)."
        )
    return found


def find_interpreter(text: str) -> str:
    """The full path for a name on PATH, an environment's folder or a path. It starts nothing.

    Links are not followed: a virtual environment's `python` is one, and its target has other packages.
    """
    path = os.path.expanduser(text)
    if found := shutil.which(path):
        return os.path.abspath(found)
    if os.path.isdir(path):
        for inside in _IN_AN_ENVIRONMENT:
            if found := shutil.which(os.path.join(path, inside)):
                return os.path.abspath(found)
        raise TensorstepError(f"The folder {text} holds no Python interpreter.")
    if os.path.exists(path):
        raise TensorstepError(f"{text} is not a Python interpreter: it cannot be run.")
    raise TensorstepError(f"The interpreter '{text}' does not exist, as a path or on PATH.")


def check_interpreter(python: str) -> None:
    """Refuse one in which the agent cannot even start. The target refuses one that lacks its framework."""
    try:
        answer = subprocess.run(
            [python, "-c", _QUESTION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_ANSWER,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ).stdout
    except OSError as error:
        raise TensorstepError(f"Cannot start {python}: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise TensorstepError(f"{python} did not answer within {_SECONDS_TO_ANSWER} seconds.") from None
    if not (version := re.search(rb"python (\d+)\.(\d+)", answer)):
        raise TensorstepError(f"{python} is not a working Python interpreter.")
    major, minor = map(int, version.groups())
    if (major, minor) < _OLDEST:
        raise TensorstepError(
            f"{python} is Python {major}.{minor}, and a script needs {_OLDEST[0]}.{_OLDEST[1]} or later to be debugged."
        )
    if b"numpy found" not in answer:
        raise TensorstepError(
            f"NumPy is not installed in {python}, and Tensorstep needs it beside the framework."
        )


def with_script_options(launch: Launch, python: str | None, arguments: Iterable[str] | None) -> Launch:
    arguments = list(arguments or ())
    if not is_script(launch.target):
        if arguments:
            raise TensorstepError(f"{launch.target} is not a .py script, so it takes no '{arguments[0]}'.")
        if python is not None:
            raise TensorstepError(f"{launch.target} is not a .py script, so it takes no interpreter.")
        if launch.rescue:
            raise TensorstepError(f"{launch.target} is not a script, so it has no weights to rescue.")
        if launch.guard or launch.from_step:
            raise TensorstepError(f"{launch.target} is not a script, so it is always run op by op.")
        return launch
    return replace(launch, python=chosen_interpreter(python), arguments=arguments)
