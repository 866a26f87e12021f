"""What the canvas, the tree and the Node panel say of a scope or a node."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Mapping

from tensorstep.drawing.captions import sanitised, spec_text
from tensorstep.graph.model import Port, TensorSpec
from tensorstep.graph.outline import Item, Outline
from tensorstep.queries.colour_scale import Shading
from tensorstep.queries.text import count_text

_MOST_OUTPUTS = 8


def full_name(item: Item, outline: Outline) -> str:
    if item.kind == "leaf":
        return outline.nodes[item.node].name
    return "/".join(item.scope) if item.kind == "scope" else item.label


def size_text(item: Item, outline: Outline) -> str:
    size = count_text(item.last - item.first, "node")
    if repeat := outline.repeats.get(item.key):
        return f"{size} · block {repeat[0] + 1:,} of {repeat[1]:,} alike"
    return size


def canvas_tip(
    item: Item, outline: Outline, real: Mapping[Port, TensorSpec], shading: Shading | None, worst: int
) -> str:
    """`worst` is the node that gave the item its colour, or -1."""
    lines = [full_name(item, outline)]
    if item.kind == "leaf":
        node = outline.nodes[item.node]
        specs = enumerate(node.outputs[:_MOST_OUTPUTS])
        lines += [node.op, *(spec_text(real.get(Port(node.id, slot), spec)) for slot, spec in specs)]
    else:
        lines.append(size_text(item, outline))
    if shading is not None:
        lines.append(f"{shading.title}: {shading.figure(worst)}")
        if item.kind != "leaf" and worst >= 0:
            lines.append(f"Worst member: {outline.nodes[worst].name}")
    if item.kind != "leaf":
        lines.append("Double-click to open or close")
    # Names come from model files, and a tooltip would take markup in them as its own.
    name, *rest = ("<br>".join(map(html.escape, textwrap.wrap(sanitised(line, 2000), 100))) for line in lines)
    return f"<p style='white-space:pre'>{'<br>'.join([f'<b>{name}</b>', *filter(None, rest)])}</p>"
