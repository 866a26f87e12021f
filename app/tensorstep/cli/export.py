"""`tensorstep export`."""

from __future__ import annotations

from pathlib import Path

from tensorstep.cli.opening import learn_graph, opened
from tensorstep.cli.output import say
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import MAX_SCOPE_DEPTH
from tensorstep.graph.outline import Outline
from tensorstep.wire.launch import Launch


def export_picture(launch: Launch, output: Path, expand: str | None) -> None:
    if output.suffix.lower() != ".svg":
        raise TensorstepError(f"Cannot export to {output.name}: the name must end in .svg.")
    if expand is not None and expand != "all" and not (expand.isdecimal() and len(expand) < 10):
        raise TensorstepError(f"--expand takes a whole number or all, not '{expand}'.")
    with opened(launch) as session:
        learn_graph(session)
        from tensorstep.ui.canvas.marks import Marks
        from tensorstep.ui.headless import export

        outline = Outline(session.program)
    depth = None if expand is None else 2 * MAX_SCOPE_DEPTH if expand == "all" else int(expand)
    export(
        outline, outline.first_expansion() if depth is None else outline.expansion_to(depth), Marks(), output
    )
    say(f"Saved {output}.")
