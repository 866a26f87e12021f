"""`tensorstep export`."""

from __future__ import annotations

from pathlib import Path

from tensorstep.cli.opening import learn_graph, opened
from tensorstep.cli.output import say
from tensorstep.drawing.formats import format_of
from tensorstep.drawing.look import Look
from tensorstep.errors import TensorstepError
from tensorstep.graph.outline import Outline
from tensorstep.system.files import refuse_to_overwrite
from tensorstep.wire.launch import Launch


def export_picture(launch: Launch, output: Path, expand: str | None, look: Look, view: str | None) -> None:
    """Without a `view`, the graph; or the pipeline, if the target has nothing else."""
    format_of(output)
    refuse_to_overwrite(output, launch.target)
    if expand is not None and expand != "all" and not (expand.isdecimal() and len(expand) < 10):
        raise TensorstepError(f"--expand takes a whole number or all, not '{expand}'.")
    with opened(launch) as session:
        learn_graph(session)
        outline, pipeline = Outline(session.program), session.info.pipeline
    from tensorstep.ui import headless
    from tensorstep.ui.canvas.marks import Marks

    note = ""
    if view == "pipeline" or (view is None and pipeline and not outline.leaves):
        headless.export_map(pipeline, output)
    elif not outline.leaves:
        raise TensorstepError(f"{Path(launch.target).name} has no graph to export.")
    else:
        note = headless.export(outline, _expansion(outline, expand), Marks(), output, look)
    say(" ".join(filter(None, (f"Saved {output}.", note, *session.info.notes))))


def _expansion(outline: Outline, expand: str | None) -> frozenset[str]:
    if expand is None:
        return outline.first_expansion()
    if expand == "all":
        return frozenset(item.key for item in outline.items if item.children and item.parent)
    return outline.expansion_to(int(expand))
