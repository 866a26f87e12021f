"""What lies where in a dump. Nothing here looks into the folder of an iteration."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.targets.mindspore.dump.tables import Tell, read_rows
from tensorstep.targets.mindspore.file_types import reading
from tensorstep.wire.launch import MAX_STEPS
from tensorstep.wire.ranks import RANK_FOLDER, dump_ranks, rank_folders

_GRAPH_FILE = re.compile(r"ms_output_trace_code_graph_(\d{1,9})\.pb")
_NOT_NETS = (".dump_metadata", "graphs", "execution_order")


def is_dump(path: Path) -> bool:
    """Whether it is a dump's root, or the folder of one rank under any name."""
    return path.is_dir() and bool(
        RANK_FOLDER.fullmatch(path.resolve().name)
        or any((path / name).is_dir() for name in (".dump_metadata", "execution_order"))
        or any(path.glob("graphs/ms_output_trace_code_graph_*.pb"))
        or rank_folders(path)
    )


@contextmanager
def telling(tell: Tell) -> Iterator[None]:
    """One damaged file must not keep the rest from opening."""
    try:
        yield
    except TensorstepError as error:
        tell(str(error))


def entries(folder: Path, tell: Tell) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(found)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        tell(f"{folder} cannot be read: {error.strerror}.")
        return []


class RankFolder:
    def __init__(self, target: Path, rank: int | None, tell: Tell) -> None:
        ranks = dump_ranks(target)
        self.path = ranks.get(rank or 0, target)
        self._tell = tell
        self.config = self._json("config.json")
        settings = self._json("data_dump.json").get("common_dump_settings")
        self.settings: dict[str, Any] = settings if isinstance(settings, dict) else {}
        named = ((_GRAPH_FILE.fullmatch(each.name), each) for each in entries(self.path / "graphs", tell))
        self.graph_files = {int(found[1]): Path(each) for found, each in named if found and each.is_file()}
        self.roots = self._roots()
        """By its number, the folder of each graph that ran by itself. Those that it calls share that."""
        self.iterations = {root: self._numbered(folder) for root, folder in self.roots.items()}

    def order(self, graph: int) -> list[str]:
        """The full names of its ops as they run."""
        rows = self._rows(f"ms_execution_order_graph_{graph}.csv")
        return [row[0] for row in rows if not row[0].startswith("NodeExecutionOrder")]

    def history(self, graph: int) -> set[int]:
        """The iterations in which it ran, whether they were dumped or not."""
        name = f"ms_global_execution_order_graph_{graph}.csv"
        numbers = [_number(row[0]) for row in self._rows(name)]
        if None in numbers:
            self._tell(f"{self.path / 'execution_order' / name} is damaged: not every line is an iteration.")
        return {each for each in numbers if each is not None}

    def _rows(self, name: str) -> list[list[str]]:
        with telling(self._tell):
            if (path := self.path / "execution_order" / name).is_file():
                return read_rows(path)
        return []

    def _json(self, name: str) -> dict[str, Any]:
        path = self.path / ".dump_metadata" / name
        with telling(self._tell):
            if path.is_file():
                with reading(path) as file:
                    try:
                        return {**json.load(file)}
                    except (ValueError, TypeError, RecursionError):
                        self._tell(f"{path} is damaged: it is not a JSON object.")
        return {}

    def _roots(self) -> dict[int, Path]:
        folders = (each for each in entries(self.path, self._tell) if each.name not in _NOT_NETS)
        nets = {each.name: roots for each in folders if (roots := self._numbered(Path(each)))}
        named = str(self.settings.get("net_name"))
        chosen = named if named in nets else min(nets, default="")
        if len(nets) > 1:
            self._tell(f"{self.path} holds the dumps of {len(nets):,} nets, and only {chosen} is read.")
        return {root: self.path / chosen / name for root, name in nets.get(chosen, {}).items()}

    def _numbered(self, folder: Path) -> dict[int, str]:
        found = ((_number(each.name), each) for each in entries(folder, self._tell))
        return dict(sorted((at, each.name) for at, each in found if at is not None and each.is_dir()))


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 11 and int(text) < MAX_STEPS else None
