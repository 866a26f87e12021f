"""`tensorstep [TARGET]`."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tensorstep.cli.opening import learn_graph
from tensorstep.cli.watching import Watching
from tensorstep.desktop.qt_libraries import missing_packages
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.graph.model import Program
from tensorstep.ranks.group import Group
from tensorstep.ranks.opening import open_group
from tensorstep.wire.launch import Launch, is_script


def show_window(
    launch: Launch | None,
    watching: Watching,
    screenshot: Path | None,
    steps: int | None,
    offered: str | None = None,
) -> None:
    """A file that is `offered` opens as if dropped on the window: a script asks first, and problems show there."""
    watchpoints = watching.chosen(Program(), launch or Launch())
    with ExitStack() as cleanup:
        # Both processes start before Qt is imported, and do their work meanwhile.
        group = cleanup.enter_context(open_group(launch, watchpoints) if launch else Group(()))
        session = next(iter(group), None)
        layouts = cleanup.enter_context(closing(LayoutProcess()))
        _check_display(screenshot is not None)
        from tensorstep.ui.window.application import run_window

        if (
            screenshot is not None
            and session is not None
            and is_script(session.launch.target)
            and not session.launch.command
        ):
            session.wait()
            with suppress(TargetFailed):  # the window shows it
                learn_graph(session)
        run_window(group, layouts, screenshot, steps, offered)


def _check_display(can_do_without: bool) -> None:
    """Qt aborts where it finds no display or lacks a library, so say which first."""
    if sys.platform != "linux":
        return
    if not any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")):
        if not can_do_without:
            raise TensorstepError("There is no display for the window; `tensorstep check` needs none.")
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    on_x11 = (
        os.environ.get("QT_QPA_PLATFORM", "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb") == "xcb"
    )
    if missing := missing_packages(on_x11):
        raise TensorstepError(
            f"Qt needs system libraries; on Debian or Ubuntu: sudo apt-get install {' '.join(missing)}"
        )
