"""The types of file that a drawing is exported to."""

from __future__ import annotations

import os
from pathlib import Path

from tensorstep.errors import TensorstepError

FORMATS = {"svg": "SVG picture", "png": "PNG picture", "dot": "Graphviz DOT"}


def format_of(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in FORMATS:
        raise TensorstepError(f"Cannot export to {Path(path).name}: the name must end in .svg, .png or .dot.")
    return suffix
