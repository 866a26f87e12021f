"""Check a line breakpoint when it is set, since one that is wrong would just never pause."""

from __future__ import annotations

import ast
import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program


def checked_condition(text: str) -> str:
    try:
        ast.parse(text.strip() or "True", mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise TensorstepError(f"The condition `{text.strip():.80}` is not a Python expression.") from None
    return text.strip()


def line_named(where: str, folders: Sequence[str], program: Program) -> tuple[str, int]:
    """From `FILE:LINE`. The file is looked for in these folders, and then among those that have run."""
    name, _, number = where.rpartition(":")
    if not (name and number.strip().isdecimal()):
        raise TensorstepError(f"A breakpoint is written as FILE:LINE, such as train.py:17, not '{where}'.")
    ran = (frame.file for node in program.nodes for frame in node.stack if frame.file.endswith(os.sep + name))
    file = next(
        filter(os.path.isfile, (*(os.path.join(each, name) for each in reversed(folders)), *ran)), None
    )
    if file is None:
        raise TensorstepError(f"There is no file {name} to break in.")
    return os.path.abspath(file), line_with_code(file, int(number))


def line_with_code(file: str, line: int) -> int:
    """This line, or the next that runs, as after a comment."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):  # such as a notebook's cell
        code = compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
        if (found := min((each for each in _lines(code) if each >= line), default=None)) is None:
            raise TensorstepError(f"{os.path.basename(file)} has no code at line {line} or after it.")
        return found
    return line


def _lines(code: CodeType) -> Iterator[int]:
    yield from (line for *_, line in code.co_lines() if line)
    for each in code.co_consts:
        yield from _lines(each) if isinstance(each, CodeType) else ()
