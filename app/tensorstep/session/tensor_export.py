"""Save a tensor as .npy or CSV, a piece at a time, in a file that appears whole or not at all."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tensorstep.session.session import Session
from tensorstep.system.files import replacing
from tensorstep.wire.events import Place

PIECE_ELEMENTS = 1 << 18
_FORMULA_STARTS = ("=", "+", "-", "@")


def exact_text(value: Any) -> str:
    """The shortest text that reads back as the same value."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value).strip("()") if isinstance(value, (complex, np.complexfloating)) else str(value)


def field_text(value: Any) -> str:
    """A field for a spreadsheet. Text is quoted, and marked as text where it would be run as a formula."""
    text = exact_text(value)
    if not isinstance(value, (str, bytes)):
        return text
    if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'


def save_npy(session: Session, place: Place, path: Path) -> None:
    about, _ = session.view(place, view="about")
    header = {"descr": about["dtype"], "fortran_order": False, "shape": tuple(about["shape"])}
    with replacing(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for piece in _pieces(session, place, about["shape"]):
            file.write(piece.astype(about["dtype"], copy=False).tobytes())


def save_csv(session: Session, place: Place, path: Path) -> None:
    """The last dimension runs across, and all the others down. A vector is one column."""
    shape = session.view(place, view="about")[0]["shape"]
    width, written = shape[-1] if len(shape) > 1 else 1, 0
    with replacing(path) as file:
        for piece in _pieces(session, place, shape):
            fields = (
                field_text(value) + ("," if count % width else "\r\n")
                for count, value in enumerate(piece, written + 1)
            )
            file.write("".join(fields).encode(errors="replace"))
            written += len(piece)


def _pieces(session: Session, place: Place, shape: list[int]) -> Iterator[np.ndarray]:
    for start in range(0, math.prod(shape), PIECE_ELEMENTS):
        _, piece = session.view(place, view="run", start=start, stop=start + PIECE_ELEMENTS)
        assert piece is not None
        yield piece
