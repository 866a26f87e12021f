"""A data pipeline as DOT text for the user's own Graphviz."""

from __future__ import annotations

from collections.abc import Mapping

from tensorstep.drawing.captions import sanitised
from tensorstep.drawing.dot_export import legend_table
from tensorstep.drawing.dot_quoting import in_table, quoted
from tensorstep.drawing.pipeline import headlines
from tensorstep.graph.pipeline import Kind, Pipeline, Stage

Tints = Mapping[Kind, tuple[str, str]]
"""The fill and the line of each kind."""
_LONGEST_LINE = 40


def pipeline_dot(pipelines: list[Pipeline], tints: Tints) -> str:
    lines = [
        'digraph "Data pipeline" {',
        "  rankdir=LR; labeljust=l; fontname=Helvetica; fontsize=11;",
        '  node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11];',
    ]
    for number, pipeline in enumerate(pipelines):
        lines += [f"  subgraph cluster_{number} {{", f"    label={quoted(pipeline.name)}; peripheries=0;"]
        for index, stage in enumerate(pipeline.stages):
            fill, line = tints[stage.kind]
            lines.append(
                f'    p{number}s{index} [label={_label(stage, tints)}, fillcolor="{fill}", color="{line}"];'
            )
            lines += [f"    p{number}s{source} -> p{number}s{index};" for source in stage.inputs]
        lines.append("  }")
    legend = legend_table("Kinds of stage", [(kind, fill) for kind, (fill, _) in tints.items()])
    return "\n".join([*lines, f"  label=<{legend}>;", "}", ""])


def _label(stage: Stage, tints: Tints) -> str:
    texts = [sanitised(each, _LONGEST_LINE) for each in (stage.type, *headlines(stage))]
    if not stage.operations:
        return quoted(*texts)
    fill, line = tints["Operator"]
    cells = [f"<TD>{in_table(each)}</TD>" for each in texts] + [
        f'<TD BORDER="1" BGCOLOR="{fill}" COLOR="{line}">{in_table(sanitised(each.type, _LONGEST_LINE))}</TD>'
        for each in stage.operations
    ]
    return f'<<TABLE BORDER="0" CELLSPACING="4">{"".join(f"<TR>{cell}</TR>" for cell in cells)}</TABLE>>'
