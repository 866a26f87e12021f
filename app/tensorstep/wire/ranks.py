"""Which rank of which job this process is, as its launcher says in the environment."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tensorstep.errors import TensorstepError
from tensorstep.wire.launch import Launch

RANK_FOLDER = re.compile(r"rank_(\d{1,7})")
_IN_A_DUMP = ("execution_order", "graphs/ms_output_trace_code_graph_*.pb", "*/[0-9]*/[0-9]*")
_NAMES_THE_JOB = (
    "MASTER_ADDR",
    "MASTER_PORT",
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "WORLD_SIZE",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
)


def launcher_rank() -> tuple[int, int] | None:
    """This process's rank and the job's size, if a launcher such as torchrun or srun has set them."""
    rank, ranks = _number("RANK"), _number("WORLD_SIZE")
    # A batch script has Slurm's variables too, but only what srun starts is a task of a step.
    if rank is None and ("SLURM_STEP_ID" in os.environ or "SLURM_JOB_NODELIST" not in os.environ):
        rank, ranks = _number("SLURM_PROCID"), _number("SLURM_STEP_NUM_TASKS") or _number("SLURM_NTASKS")
    return None if rank is None or ranks is None else (rank, ranks)


def as_rank(launch: Launch) -> Launch:
    """With `rank`, `ranks` and `job` filled in, if a launcher started this process."""
    rank, ranks = launcher_rank() or (0, 1)
    if ranks == 1 and "TORCHELASTIC_RUN_ID" not in os.environ:
        return launch
    if rank >= ranks:
        raise TensorstepError(f"RANK is {rank}, but it must be below WORLD_SIZE, which is {ranks}.")
    job = hashlib.sha256(repr([os.environ.get(name) for name in _NAMES_THE_JOB]).encode()).hexdigest()[:16]
    return replace(launch, rank=rank, ranks=ranks, job=job)


def ranks_on_this_machine(launch: Launch) -> Sequence[int]:
    local, count = _number("LOCAL_RANK"), _number("LOCAL_WORLD_SIZE")
    if local is not None and count is not None:
        first = (launch.rank or 0) - local
        return range(first, first + count)
    listed = os.environ.get("SLURM_GTIDS", "").split(",")
    if "RANK" not in os.environ and all(each.isdecimal() for each in listed):
        return [int(each) for each in listed]
    return range(launch.ranks)


def rank_folders(root: Path) -> dict[int, Path]:
    """The `rank_N` folders of a dump, in order."""
    found = ((RANK_FOLDER.fullmatch(path.name), path) for path in root.glob("rank_*"))
    return dict(sorted((int(match[1]), path) for match, path in found if match and path.is_dir()))


def dump_ranks(target: Path) -> dict[int, Path]:
    """The ranks of a dump's root, or the one whose folder this is. Summaries are kept in such folders too."""
    own = RANK_FOLDER.fullmatch(target.resolve().name)
    folders = rank_folders(target) or ({int(own[1]): target} if own else {})
    return {rank: path for rank, path in folders.items() if any(any(path.glob(each)) for each in _IN_A_DUMP)}


def _number(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 8 else None
