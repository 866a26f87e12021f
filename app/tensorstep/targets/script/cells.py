"""Find which notebook cell a line of running code belongs to."""

from __future__ import annotations

import linecache
import os
import sys
from functools import lru_cache
from typing import Any

from tensorstep.graph.model import Frame, cell_file

SOURCES: dict[str, str] = {}
"""Of the cells that have been asked about, by `Frame.file`."""
TIMED = ("<timed exec>", "<timed eval>")
"""What `%%time` calls the code under it."""

_notebook = ""


def running_shell() -> Any:
    """IPython's, if this process is a kernel or has one for another reason."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def name_notebook(path: str) -> None:
    """For a process that no front end has told."""
    global _notebook
    _notebook = os.path.abspath(path)


def notebook_of_front_end() -> str:
    """As VS Code and Jupyter's server tell a kernel."""
    names = getattr(running_shell(), "user_ns", {})
    path = str(names.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", ""))
    return path if path.endswith(".ipynb") else ""


def add_cell(number: int, source: str) -> str:
    """Returns its `Frame.file`."""
    file = cell_file(_notebook or notebook_of_front_end(), number)
    SOURCES[file] = source
    return file


def cell_frame(file: str, line: int, function: str) -> Frame | None:
    """None if the line is in no cell. A kernel's cells are numbered as it shows them, in the order in which they ran."""
    if file not in SOURCES:
        history = getattr(running_shell(), "history_manager", None)
        if history is None or (file in TIMED and function != "<module>"):
            return None
        if (found := _in_history(history, len(history.input_hist_raw), file)) is None:
            return None
        number, lines_above = found
        file, line = add_cell(number, history.input_hist_raw[number]), line + lines_above
    return Frame(file, line, function, "".join(SOURCES[file].split("\n")[line - 1 : line]).strip())


@lru_cache(maxsize=256)
def _in_history(history: Any, length: int, file: str) -> tuple[int, int] | None:
    """The cell's number, and how many of its lines IPython dropped from the top."""
    if file in TIMED:
        typed = history.input_hist_raw[-1]
        return (length - 1, _above_body(typed)) if typed.lstrip().startswith("%%time") else None
    entry: Any = linecache.cache.get(file, ())
    if len(entry) != 4 or entry[1] is not None:  # a real file has a time of change
        return None
    compiled = "".join(entry[2]).strip()
    for number in range(length - 1, 0, -1):
        typed = history.input_hist_raw[number]
        if history.input_hist_parsed[number].strip() == compiled:
            return number, _blank_lines(typed)
        if typed.lstrip().startswith("%%") and typed.strip().partition("\n")[2].strip() == compiled:
            return number, _above_body(typed)
    return None


def _blank_lines(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")


def _above_body(typed: str) -> int:
    """Of a cell that begins with a magic."""
    return _blank_lines(typed) + 1 + _blank_lines(typed.lstrip().partition("\n")[2])
