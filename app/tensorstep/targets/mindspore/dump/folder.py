"""What lies where in a dump."""

from __future__ import annotations

from pathlib import Path

from tensorstep.wire.ranks import RANK_FOLDER, rank_folders


def is_dump(path: Path) -> bool:
    """Whether it is a dump's root, or the folder of one rank under any name."""
    return path.is_dir() and bool(
        RANK_FOLDER.fullmatch(path.resolve().name)
        or any((path / name).is_dir() for name in (".dump_metadata", "execution_order"))
        or any(path.glob("graphs/ms_output_trace_code_graph_*.pb"))
        or rank_folders(path)
    )
