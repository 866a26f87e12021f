"""What a process that died has left to tell where it was."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import signal
from pathlib import Path

from tensorstep.graph.model import Frame
from tensorstep.wire.events import Finding, FindingKind

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.M)
_LIBRARY = re.compile(r"^<|[/\\](site-packages|dist-packages|python3\.\d+|Lib)[/\\]")
_OURS = str(Path(__file__).parents[1])
_MOST_BYTES = 16_000


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def ending_text(code: int) -> str:
    """How a process ended, as the rest of a sentence."""
    if code >= 0:
        return f"exited with code {code}"
    hint = " (the system does this when memory runs out)" if -code == 9 else ""
    return f"was killed by {signal_name(-code)}{hint}"


def take_stack(crash_file: Path) -> str:
    """What faulthandler wrote there, if anything. The file is removed."""
    stack = ""
    with contextlib.suppress(OSError):
        stack = crash_file.read_text("utf-8", "replace")[:_MOST_BYTES]
        crash_file.unlink()
    return stack


def death(sentence: str, step: int, stack: str, last_output: str) -> Finding:
    """`sentence` has no full stop yet, since the user's line goes at its end."""
    frames = [
        Frame(file, int(line), function, linecache.getline(file, int(line)).strip())
        for file, line, function in _FRAME.findall(stack)
        if not (_LIBRARY.search(file) or file.startswith(_OURS))
    ]
    where = f" at {os.path.basename(frames[0].file)}:{frames[0].line}" if frames else ""
    return Finding(FindingKind.ERROR, step, f"{sentence}{where}.", details=stack or last_output, stack=frames)
