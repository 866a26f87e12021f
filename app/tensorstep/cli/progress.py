"""A progress bar on standard error, where that is a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as Bar

from tensorstep.analysis.jobs import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task("Opening", total=1.0)
        # A task that reaches its total stops its clock for good.
        yield lambda share, doing: bar.update(task, completed=min(share, 0.99), description=doing)
