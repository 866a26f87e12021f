"""What a menu or a tool is given instead of the main window."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tensorstep.graph.outline import Item
from tensorstep.ui.state.breakpoints import Breakpoints
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.paused_frames import PausedFrames
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings


@dataclass(frozen=True)
class Context:
    """The state that one window's panels share. Use it on the GUI thread only."""

    session_model: SessionModel
    cursor: Cursor
    highlights: Highlights
    settings: Settings
    breakpoints: Breakpoints
    frames: PausedFrames
    picked: Callable[[], list[Item]]
    """The selected item, and any that Ctrl+click or Shift+click added."""
    with_inputs: Callable[[Callable[[], object]], None]
    """Calls its argument, after asking for the model's inputs if they are needed and none were chosen."""
