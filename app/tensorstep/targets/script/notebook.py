"""Run a notebook's code cells in order, as Run All would. The file is only read."""

from __future__ import annotations

import ast
import importlib.util
import inspect
import json
import linecache
import os
import re
import sys
import tempfile
import types
import warnings
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.targets.script.cells import add_cell, name_notebook
from tensorstep.targets.script.runner import Runner, compiled

_MAGIC = re.compile(r"^\s*(\w+\s*=\s*)?[%!]", re.M)


class Notebook(Runner):
    """Uses IPython's shell where the interpreter has it, and plain Python where not."""

    def _load(self, content: bytes) -> None:
        self._cells = _code_cells(content, self.name)
        name_notebook(self.path)
        self._plain: list[types.CodeType] | None = None
        if importlib.util.find_spec("IPython") is None:
            self._plain = [self._compile(number, source) for number, source in enumerate(self._cells, 1)]

    def _compile(self, number: int, source: str) -> types.CodeType:
        file, name = add_cell(number, source), f"Cell {number} of {self.name}"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        needs_ipython = f"which needs IPython: install it in {sys.executable}."
        try:
            code = compiled(source, file, name, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        except TensorstepError:
            if _MAGIC.search(source):
                raise TensorstepError(f"{name} has a line with % or !, {needs_ipython}") from None
            raise
        if code.co_flags & inspect.CO_COROUTINE:
            raise TensorstepError(f"{name} has an await outside a function, {needs_ipython}")
        return code

    def _execute(self) -> None:
        os.chdir(self.folder)
        os.environ.setdefault("MPLBACKEND", "agg")  # a plot's window would hold up the run
        if self._plain is None:
            self._profile = tempfile.TemporaryDirectory(prefix="tensorstep-")
            _run_in_shell(self._cells, self._main, self._profile.name)
        for code in self._plain or ():
            exec(code, vars(self._main))


def _code_cells(content: bytes, name: str) -> list[str]:
    """Without the empty ones, to which Jupyter gives no number either."""
    try:
        notebook = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise TensorstepError(f"{name} is not a notebook: it is not valid JSON ({error}).") from None
    try:
        if "worksheets" in notebook:
            raise TensorstepError(f"{name} has an old notebook format: open it in Jupyter and save it again.")
        language = ((notebook.get("metadata") or {}).get("kernelspec") or {}).get("language") or "python"
        if not language.lower().startswith("python"):
            raise TensorstepError(f"{name} is a notebook in {language:.40}, and only Python can be run.")
        cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    except (KeyError, TypeError, AttributeError):
        raise TensorstepError(f"{name} is not a notebook: its cells cannot be read.") from None
    if not (cells := [source.replace("\r\n", "\n") for source in cells if source.strip()]):
        raise TensorstepError(f"{name} has no code to run.")
    return cells


def _run_in_shell(cells: list[str], main: types.ModuleType, profile: str) -> None:
    """The first exception ends it, as it would a script."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    raised: list[BaseException] = []

    class Shell(InteractiveShell):
        def enable_gui(self, gui: Any = None) -> None:
            """`%matplotlib` asks for an event loop, and there is none."""

        def showtraceback(self, *_: Any, **__: Any) -> None:
            """Magics that run code of their own catch its exceptions, and only show them."""
            raised.extend(filter(None, sys.exc_info()[1:2]))

        showsyntaxerror = showindentationerror = showtraceback

    warnings.filterwarnings("ignore", "To exit: use")
    config = Config({"HistoryManager": {"enabled": False}})
    shell = Shell.instance(config=config, user_module=main, ipython_dir=profile)
    for source in cells:
        result = shell.run_cell(source, store_history=True)
        if raised:
            frames = raised[0].__traceback__
            while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
                frames = frames.tb_next
            raise raised[0].with_traceback(frames)
        result.raise_error()
