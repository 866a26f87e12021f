"""A command as the user types it into the window, where no shell has read it first."""

from __future__ import annotations

import os
import re
import shutil
import sys
from dataclasses import replace

from tensorstep.errors import TensorstepError
from tensorstep.system.subprocesses import split_words
from tensorstep.wire.launch import Launch

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)")
_LEADING_ASSIGNMENT = re.compile(
    r"""[A-Za-z_]\w*=(?:[^\s'"\\|&;<>()`]|'[^'$]*'|"[^"\\`]*")*\s+(?=[^\s|&;])"""
)
_SHELL_SYNTAX = re.compile(r"[|&;<>()`$*?~]")


def read_command(launch: Launch, line: str, variables: str, packages: str, folder: str) -> Launch:
    """`variables` has a NAME=VALUE on each line."""
    line, assignments = line.strip(), [each.strip() for each in variables.splitlines() if each.strip()]
    # Left to a shell, `PYTHONPATH=src python train.py` would shut Tensorstep out.
    while leading := _LEADING_ASSIGNMENT.match(line):
        assignments += split_words(leading[0])
        line = line[leading.end() :]
    values = dict(map(_variable, assignments))
    if "\0" in line + variables:
        raise TensorstepError("A command and its variables cannot hold a null character.")
    return replace(
        launch,
        target=line,
        command=_words(line, folder, values.get("PATH")),
        variables=values,
        packages=packages.replace(",", " ").split(),
        folder=folder,
    )


def _variable(assignment: str) -> tuple[str, str]:
    if not (match := _ASSIGNMENT.fullmatch(assignment)):
        raise TensorstepError(f"A variable is written NAME=VALUE, not '{assignment}'.")
    return match[1], os.path.expanduser(os.path.expandvars(match[2]))


def _words(line: str, folder: str, path: str | None) -> list[str]:
    if not (words := split_words(line)):
        raise TensorstepError("Type the command that starts your job.")
    if sys.platform != "win32" and _SHELL_SYNTAX.search(line):
        return [shutil.which("bash") or "/bin/sh", "-c", line]
    program = words[0]
    if os.path.dirname(program):
        if not shutil.which(os.path.join(folder, program)):
            raise TensorstepError(f"{program} does not exist, or is not a program that can be run.")
    elif not shutil.which(program, path=path):
        raise TensorstepError(
            f"{program} is not on PATH. Give its full path, or add its environment to PATH under Variables."
        )
    return words
