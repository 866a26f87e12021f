"""Which ranks a target has. A new kind of folder with ranks needs only `rank_targets` to know it."""

from __future__ import annotations

import contextlib
import json
import re
import sqlite3
from pathlib import Path
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.recording import schema
from tensorstep.system.files import error_text
from tensorstep.wire.launch import Launch
from tensorstep.wire.ranks import dump_ranks

_RANK_FILE = re.compile(r"rank-(\d+)\.tstep")


def rank_targets(target: str) -> dict[int, str]:
    """What to open for each rank, in order. Empty if the target is not a folder of ranks."""
    files = _rank_files(Path(target))
    if not files and (dumped := dump_ranks(Path(target))):
        return {} if list(dumped) == [0] else {rank: str(path) for rank, path in dumped.items()}
    runs = {rank: _run_of(path) for rank, path in files.items()}
    # Files of an earlier job may lie among those of the latest.
    latest = max(runs.values(), key=lambda run: run[0], default=None)
    return {rank: str(files[rank]) for rank in sorted(files) if latest and runs[rank][1:] == latest[1:]}


def choose_rank(launch: Launch, targets: dict[int, str]) -> int:
    """The one that was asked for, or else the first."""
    if launch.rank is not None and launch.rank not in targets:
        listed = ", ".join(map(str, targets))
        raise TensorstepError(f"{launch.target} has no rank {launch.rank}: it has {listed:.200}.")
    return min(targets) if launch.rank is None else launch.rank


def rank_file(folder: Path, rank: int) -> Path:
    return folder / f"rank-{rank}{schema.SUFFIX}"


def make_rank_folder(folder: Path, ranks: int) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TensorstepError(f"Cannot make the folder {folder}: {error_text(error)}.") from None
    clear_higher_ranks(folder, ranks)


def clear_higher_ranks(folder: Path, ranks: int) -> None:
    """Remove the recordings that an earlier, larger job left, as this job replaces the others."""
    for rank, path in _rank_files(folder).items():
        if rank >= ranks:
            with contextlib.suppress(TensorstepError, OSError):
                schema.refuse_to_replace_foreign(path)
                path.unlink()


def _rank_files(folder: Path) -> dict[int, Path]:
    found = ((_RANK_FILE.fullmatch(path.name), path) for path in folder.glob("rank-*"))
    return {int(match[1]): path for match, path in found if match}


def _run_of(path: Path) -> tuple[float, Any, Any]:
    """When it began, and of which job and size it is."""
    with contextlib.closing(schema.open_existing(path)) as database:
        try:
            meta = dict(database.execute("SELECT key, json FROM meta WHERE key IN ('launch', 'started')"))
            launch = Launch.from_json(json.loads(meta["launch"]))
            return float(meta.get("started", 0)), launch.job, launch.ranks
        except (sqlite3.Error, KeyError, TypeError, ValueError):
            raise TensorstepError(f"{path.name} holds no run: it is damaged.") from None
