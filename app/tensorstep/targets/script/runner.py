"""Run a file as `python FILE` would."""

from __future__ import annotations

import atexit
import builtins
import gc
import importlib.machinery
import importlib.util
import io
import os
import sys
import types
from collections.abc import Sequence

from tensorstep.errors import TensorstepError
from tensorstep.targets.script.exits import flush_open_files


class Runner:
    """Reads the user's code when it is made, and runs it as the main module."""

    def __init__(self, path: str, arguments: Sequence[str]) -> None:
        self.path, self.name = os.path.abspath(path), os.path.basename(path)
        self.folder = os.path.dirname(os.path.realpath(path))
        self._argv = [path, *arguments]
        self._main = types.ModuleType("__main__")
        self._own_main = sys.modules["__main__"]  # kept alive, since our code runs in it
        try:
            with open(path, "rb") as file:
                self._load(file.read())
        except OSError as error:
            raise TensorstepError(f"Cannot read {self.name}: {error.strerror}.") from None

    def _load(self, content: bytes) -> None:
        raise NotImplementedError

    def _execute(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        vars(self._main).update(__builtins__=builtins)
        sys.modules["__main__"], sys.argv = self._main, self._argv
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, self.folder)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)  # what it prints shows before the next pause
        self._execute()

    def finish(self) -> None:
        """What Python does at exit, so that the script's files are whole. The process stays, to be asked."""
        atexit._run_exitfuncs()
        vars(self._main).clear()
        gc.collect()
        flush_open_files()


class Script(Runner):
    def _load(self, content: bytes) -> None:
        self._code = compiled(content, self.path, self.name)

    def _execute(self) -> None:
        loader = importlib.machinery.SourceFileLoader("__main__", self.path)
        vars(self._main).update(__file__=self.path, __cached__=None, __loader__=loader)
        exec(self._code, vars(self._main))


def compiled(source: bytes | str, file: str, name: str, flags: int = 0) -> types.CodeType:
    try:
        return compile(source, file, "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise TensorstepError(
            f"{name} is not valid Python: {str(error) or 'it is nested too deeply'}."
        ) from None
