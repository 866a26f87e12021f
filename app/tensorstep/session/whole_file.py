"""Write a file so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tensorstep.errors import TensorstepError
from tensorstep.paths import staged
from tensorstep.recording.schema import cause


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    try:
        with staged(path) as partial, partial.open("wb") as file:
            yield file
    except OSError as error:
        raise TensorstepError(f"Cannot write {path}: {cause(error)}.") from None


def refuse_to_overwrite(output: Path, *sources: str | None) -> None:
    for source in sources:
        if source and output.exists() and os.path.exists(source) and output.samefile(source):
            raise TensorstepError(
                f"{output} is one of the inputs, so it was left alone: choose another name."
            )
