"""Decode users' text files, write files so that they appear whole or not at all, and say why that failed."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tensorstep.errors import TensorstepError


def error_text(error: Exception) -> str:
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.lower().split())[:200]


def decode_text(data: bytes, name: str, errors: str = "strict") -> str:
    """The contents of a user's file, in UTF-8 or UTF-16. `errors` is as for `bytes.decode`."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError:
        raise TensorstepError(f"{name} is not text in UTF-8 or UTF-16: save it again as UTF-8.") from None


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A hidden file to write, which becomes `path` only if all goes well."""
    partial = path.with_name(f".{path.name[:100]}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    try:
        with staged(path) as partial, partial.open("wb") as file:
            yield file
    except OSError as error:
        raise TensorstepError(f"Cannot write {path}: {error_text(error)}.") from None


@dataclass
class NewFolder:
    path: Path


@contextlib.contextmanager
def new_folder(wanted: Path) -> Iterator[NewFolder]:
    """A hidden folder to fill. If all goes well its `path` becomes `wanted`, with a number if that is taken."""
    made = NewFolder(hidden := wanted.with_name(f".{wanted.name}.{os.getpid()}.partial"))
    hidden.mkdir(parents=True)
    try:
        yield made
        numbered = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
        made.path = next(each for each in itertools.chain([wanted], numbered) if not each.exists())
        hidden.rename(made.path)
    finally:
        shutil.rmtree(hidden, ignore_errors=True)


def writable_folder(folder: Path) -> str:
    """Its full path. One that does not exist yet is not left behind."""
    try:
        path = Path(os.path.abspath(folder.expanduser()))
        tempfile.TemporaryFile(
            dir=next(each for each in (path, *path.parents) if os.path.lexists(each))
        ).close()
    except OSError as error:
        raise TensorstepError(f"Cannot write in {folder}: {error_text(error)}.") from None
    return str(path)


def refuse_to_overwrite(output: Path, *sources: str | None) -> None:
    for source in sources:
        if source and output.exists() and os.path.exists(source) and output.samefile(source):
            raise TensorstepError(
                f"{output} is one of the inputs, so it was left alone: choose another name."
            )
