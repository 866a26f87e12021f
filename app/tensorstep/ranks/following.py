"""How the Python processes under a command find us, and why none did."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tensorstep.system.subprocesses import STARTUP_FOLDER
from tensorstep.wire.channel import FOLLOW_VARIABLE

_SHUT_OUT = (
    "Python that is started with -I, -E or -S, with PYTHONPATH replaced, or in a container cannot be watched."
    " In a wrapper, write PYTHONPATH=src:$PYTHONPATH."
)


def follow_variables(port: int, secret: str, folder: Path, given: Mapping[str, str]) -> dict[str, str]:
    path = given.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return {
        FOLLOW_VARIABLE: f"{port} {secret} {folder}",
        "PYTHONPATH": os.pathsep.join(filter(None, (str(STARTUP_FOLDER), path))),
    }


def missed_processes(folder: Path, shut_out: Sequence[str]) -> list[str]:
    """A sentence for each kind of process that imported a framework, and could not be watched."""
    sentences = []
    for kind, rest in _notes(folder):
        if kind == "old":
            version, _, python = rest.partition(" ")
            sentences.append(f"{python} went unwatched: it is Python {version}, and 3.10 or later is needed.")
        elif kind == "failed":
            sentences.append(f"A process could not be watched, in {rest.rstrip('.')}.")
    if shut_out and not sentences:
        sentences.append(f"A framework ran unwatched in `{shut_out[0]}`. {_SHUT_OUT}")
    return list(dict.fromkeys(sentences))


def why_nothing_was_watched(folder: Path, imported: bool) -> str:
    versions = [rest for kind, rest in _notes(folder) if kind == "started"]
    if imported:
        return f"Nothing was watched: a framework was imported, but ran no op. {_SHUT_OUT}"
    if not versions:
        return f"Nothing was watched: the command started no Python that let Tensorstep in. {_SHUT_OUT}"
    old = next((each for each in versions if [*map(int, each.split(".")[:2])] < [3, 10]), None)
    if old is not None:
        return f"Nothing was watched: the command ran Python {old}, which is too old, since 3.10 or later is needed."
    return f"Nothing was watched: no Python process under the command imported PyTorch, JAX or MindSpore. {_SHUT_OUT}"


def _notes(folder: Path) -> list[tuple[str, str]]:
    """What `sitecustomize` has left there."""
    lines: list[str] = []
    with contextlib.suppress(OSError):
        lines = (folder / "processes").read_text("utf-8", "replace").splitlines()
    return [line.partition(" ")[::2] for line in lines]
