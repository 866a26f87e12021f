"""Stand in for `torch.onnx.export`, and let the session examine each export before the script goes on."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError
from tensorstep.system.files import error_text
from tensorstep.targets.pytorch.export.eager import EagerModel
from tensorstep.targets.pytorch.export.example import Example
from tensorstep.targets.script.frames import is_users, walk
from tensorstep.targets.script.imports import after_import
from tensorstep.wire.exports import Export


class Catcher:
    """Lives on the script's thread. While it pauses, the session calls `describe_export` and `run_eager`."""

    def __init__(self, target: Target, agent: AgentApi) -> None:
        self._target, self._agent = target, agent
        self._built_at: Any = WeakIdKeyDictionary()
        self._note_constructors()
        after_import("torch.onnx", self._replace_export)

    def _note_constructors(self) -> None:
        """A layer inside `nn.Sequential` runs on no line of the user's, so its place is the line that made it."""
        construct = torch.nn.Module.__init__

        @functools.wraps(construct)
        def noting(module: Any, *args: Any, **kwargs: Any) -> None:
            construct(module, *args, **kwargs)
            if not torch.compiler.is_compiling():
                frame = next(
                    (each for each in walk(sys._getframe(1)) if is_users(each.f_code.co_filename)), None
                )
                if frame is not None:
                    self._built_at[module] = frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name

        torch.nn.Module.__init__ = noting

    def _replace_export(self) -> None:
        package: Any = sys.modules["torch.onnx"]
        export = package.export

        @functools.wraps(export)
        def exporting(*args: Any, **kwargs: Any) -> Any:
            try:
                call = inspect.signature(export).bind(*args, **kwargs)
            except TypeError:
                return export(*args, **kwargs)
            call.apply_defaults()
            options = dict(call.arguments)
            example, before = Example(options), _files_beside(options["f"])
            with _tracer_warnings() as warned:
                result = export(*args, **kwargs)
            if not self._agent.detached:
                self._offer(options, example, result, before, warned)
            return result

        package.export = exporting

    def _offer(
        self,
        options: dict[str, Any],
        example: Example,
        result: Any,
        before: dict[Path, int],
        warned: list[tuple[str, int]],
    ) -> None:
        model = EagerModel(options, example, self._built_at)

        def describe(folder: str) -> dict[str, Any]:
            try:
                path = _copy_file(options["f"], result, before, Path(folder, "model"))
                example.save(saved := Path(folder, "example.npz"))
            except OSError as error:
                raise TensorstepError(f"The export could not be copied: {error_text(error)}.") from None
            return asdict(
                Export(
                    model.name,
                    str(path),
                    example.arguments,
                    str(saved),
                    example.limits,
                    model.training,
                    warned,
                )
            )

        self._target.services.update(describe_export=describe, run_eager=model.run)
        try:
            self._agent.pause_at_line()
        finally:
            del self._target.services["describe_export"], self._target.services["run_eager"]


@contextlib.contextmanager
def _tracer_warnings() -> Iterator[list[tuple[str, int]]]:
    show, lines = warnings.showwarning, []

    def noting(message: Any, category: Any, filename: str, lineno: int, *rest: Any) -> None:
        if issubclass(category, torch.jit.TracerWarning):
            lines.append((filename, lineno))
        show(message, category, filename, lineno, *rest)

    warnings.showwarning = noting  # type: ignore[assignment]
    try:
        yield lines
    finally:
        warnings.showwarning = show


def _files_beside(file: Any) -> dict[Path, int]:
    """When each was last written."""
    found = {}
    if isinstance(file, (str, os.PathLike)):
        with contextlib.suppress(OSError):
            for entry in os.scandir(Path(file).absolute().parent):
                if entry.is_file():
                    found[Path(entry.path)] = entry.stat().st_mtime_ns
    return found


def _copy_file(file: Any, result: Any, before: dict[Path, int], folder: Path) -> Path:
    """With its external data, as the script may remove or rewrite them."""
    folder.mkdir(parents=True)
    if hasattr(file, "getvalue"):
        (path := folder / "model.onnx").write_bytes(file.getvalue())
        return path
    if file is None:
        result.save(path := folder / "model.onnx")
        return path
    for each, written in _files_beside(file).items():
        if before.get(each) != written and each.name != Path(file).name:
            shutil.copyfile(each, folder / each.name)
    if not isinstance(file, (str, os.PathLike)):
        file.flush()
        file = file.name
    return Path(shutil.copyfile(file, (folder / Path(file).name).with_suffix(".onnx")))
