"""The source lines that MindSpore notes for an op."""

from __future__ import annotations

import re
from functools import lru_cache

from tensorstep.graph.model import Frame

_LONGEST_LINE = 2000
# "In file PATH:20/CODE/" in 2.0; later "PATH:20, 12~29/CODE/", "PATH:19~22, 4~58/CODE/" and "PATH:19~22/CODE/".
_FRAME = re.compile(
    r"[ #-]*(?:In file )?(?P<file>.+?)(?::|\()(?P<line>\d{1,9})\)?(?:~\d+)?(?:, \d+(?:~\d+)?)?(?:/(?P<code>.*)|$)"
)
_DEFINITION = re.compile(r"def (\w+)")
_MINDSPORE_ITSELF = re.compile(r"(?:-packages|[/\\]python)[/\\]mindspore[/\\]")


@lru_cache(maxsize=4096)
def user_frames(source_address: bytes) -> tuple[Frame, ...]:
    """Innermost first. A fused op lists several stacks, and the first with the user's code counts."""
    frames: list[Frame] = []
    for line in source_address.decode(errors="replace").splitlines():
        if frames and line.lstrip(" #").startswith("-"):
            break
        found = _FRAME.match(line[:_LONGEST_LINE])
        if not found or _MINDSPORE_ITSELF.search(found["file"]):
            continue
        code = (found["code"] or "").rstrip().removesuffix("/").strip()
        definition = _DEFINITION.match(code)
        if not (definition and frames):
            frames.append(Frame(found["file"], int(found["line"]), code=code))
        elif frames[-1].file == found["file"] and not frames[-1].function:
            # No frame of its own: it names the function around the line before.
            frames[-1] = frames[-1]._replace(function=definition[1])
    return tuple(frames)
