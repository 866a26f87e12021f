"""What a box says, and how large it must be to say it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from tensorstep.drawing.level import Cell
from tensorstep.drawing.picture import HEADING_HEIGHT, LINE_HEIGHT, TITLE_HEIGHT, Box, Form
from tensorstep.drawing.ports import port_centres, table_size
from tensorstep.drawing.visible import Visible
from tensorstep.graph.model import Node, TensorSpec, shape_text
from tensorstep.graph.outline import Item, Outline

Face = Literal["title", "heading", "detail"]
Measure = Callable[[str, Face], float]

WIDEST_TEXT = 190.0
TOGGLE_WIDTH = 22.0
"""Room for the plus or minus sign of a scope."""
BADGE_PADDING = 16.0
STUB_PADDING = 8.0
MOST_PARAMETERS = 12

_FORMS: dict[str, Form] = {"input": "egg", "output": "egg", "weight": "octagon"}
_CORNERS = {"op": 6, "egg": 20, "octagon": 10, "closed": 8, "stack": 8}
_CATEGORIES = {
    "matrix": r"matmul|gemm|conv(?!ert)|linear|dense|einsum|attention|^(add|b)?mm$|lstm|^gru|^rnn",
    "norm": r"norm|^lrn|dropout",
    "activation": r"elu|sigmoid|tanh|softmax|softplus|silu|swish|mish|^erf|^clip|^clamp",
    "reduce": r"reduce|pool|^sum|^mean|^arg(max|min)|cumsum|topk|loss|entropy",
    "shape": r"shape|transpose|permute|squeeze|flatten|concat|^cat$|split|slice|gather|scatter|view|^expand"
    r"|^tile|^pad|cast|resize|embedding|^t$",
}


def sanitised(text: str, limit: int) -> str:
    """One line of at most `limit` characters, all of which can be drawn and are valid in XML."""
    if len(text) > limit:
        text = _cut(text, limit - 1)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "\ufffd" for char in text)


def elided(text: str, face: Face, measure: Measure, room: float = WIDEST_TEXT) -> tuple[str, float]:
    """The text, shortened in the middle since both ends tell names apart, and its width."""
    shown = text = sanitised(text, 80)
    keep = len(text)
    while (width := measure(shown, face)) > room and keep > 1:
        keep = max(1, min(keep - 1, int(keep * room / width)))
        shown = _cut(text, keep)
    return shown, width


def _cut(text: str, keep: int) -> str:
    return f"{text[: keep // 2]}…{text[keep // 2 - keep :]}"


def spec_text(spec: TensorSpec) -> str:
    return " ".join(filter(None, (spec.dtype, None if spec.shape is None else shape_text(spec.shape))))


@lru_cache(maxsize=4096)
def category(op: str) -> str:
    name = op[:200].lower().removeprefix("aten::").removeprefix("aten.").removesuffix(".default")
    return next((kind for kind, pattern in _CATEGORIES.items() if re.search(pattern, name)), "other")


def box_for(item: Item, visible: Visible, measure: Measure) -> Box:
    outline = visible.outline
    if item.kind == "leaf":
        node = outline.nodes[item.node]
        tint = category(node.op) if node.kind == "op" else node.kind
        detail = _detail(node, outline)
        title = elided(item.label, "title", measure)
        detail_and_width = elided("" if detail == item.label else detail, "detail", measure)
        box = Box(item.key, _FORMS.get(node.kind, "op"), tint, *title, *detail_and_width)
        if visible.is_table(item):
            given = tuple([port is not None for port in node.inputs])
            return box._replace(form="table", inputs=given, outputs=len(node.outputs))
        return box
    count = item.last - item.first
    detail = f"{count:,} node{'' if count == 1 else 's'}"
    stacked = item.kind == "aggregate"
    form: Form = "open" if item in visible.members else "stack" if stacked or item.blocks else "closed"
    tint = category(outline.nodes[outline.leaves[item.first]].op) if stacked else "scope"
    box = Box(
        item.key, form, tint, *elided(item.label, "heading", measure), *elided(detail, "detail", measure)
    )
    if item.blocks or item.key in outline.repeats:
        badge = f"×{item.blocks or outline.repeats[item.key][1]:,}"
        box = box._replace(badge=badge, badge_width=measure(badge, "detail") + BADGE_PADDING)
    return _with_parameters(box, item, outline, measure) if item.kind == "body" else box


def _with_parameters(box: Box, body: Item, outline: Outline, measure: Measure) -> Box:
    """Closed, one row for each. Open, they are named in the title bar and drawn in the box."""
    nodes = [node for node in outline.nodes_under(body) if node.graph == body.graph]
    inputs = sorted((node for node in nodes if node.kind == "input"), key=lambda node: node.id)
    kind = outline.program.graphs[body.graph].kind
    if box.form == "open":
        names, _ = elided(", ".join(node.label for node in inputs), "detail", measure, 2 * WIDEST_TEXT)
        detail = f"{kind} ({names})"
        return box._replace(detail=detail, detail_width=measure(detail, "detail"))
    rows = ["  ".join([node.label, *map(spec_text, node.outputs[:1])]).strip() for node in inputs]
    if len(rows) > MOST_PARAMETERS:
        rows[MOST_PARAMETERS - 1 :] = [f"and {len(rows) - MOST_PARAMETERS + 1:,} more"]
    calls_itself = any(body.graph in node.calls for node in nodes)
    detail = f"{'recursive ' if calls_itself else ''}{kind} · {box.detail}"
    parameters = tuple(elided(row, "detail", measure)[0] for row in rows or ["no parameters"])
    return box._replace(detail=detail, detail_width=measure(detail, "detail"), parameters=parameters)


def _detail(node: Node, outline: Outline) -> str:
    if node.kind == "op":
        return node.op
    specs = node.outputs or [
        spec
        for port in node.inputs
        if port is not None and port.node < len(outline.nodes)
        for spec in outline.nodes[port.node].outputs[port.slot : port.slot + 1]
    ]
    return (spec_text(specs[0]) if specs else "") or node.kind


def cell_for(box: Box, sideways: bool, measure: Measure) -> Cell:
    """For an open scope, the least that its title bar needs."""
    text = max(box.title_width, box.detail_width + box.badge_width)
    if box.form == "open":
        width, height = box.title_width + box.detail_width + box.badge_width + TOGGLE_WIDTH + 32, TITLE_HEIGHT
    elif box.form in ("closed", "stack"):
        width = max(text + TOGGLE_WIDTH + 32, 112, *(measure(row, "detail") + 28 for row in box.parameters))
        height = HEADING_HEIGHT + (len(box.parameters) * LINE_HEIGHT + 11 if box.parameters else 0)
    else:
        width, height = max(text + (40 if box.form == "egg" else 26), 72), 38 if box.detail else 30
    # Coarse widths let blocks that differ only in a digit share one layout.
    width = math.ceil(width / 8) * 8
    if box.form != "table":
        return Cell(width, height, _CORNERS.get(box.form, 0))
    width, height = table_size(box, width, height, sideways)
    row = height if sideways else width
    return Cell(width, height, 0, port_centres(len(box.inputs), row), port_centres(box.outputs, row))


def stub_cell(text_width: float) -> Cell:
    return Cell(math.ceil((text_width + 2 * STUB_PADDING) / 8) * 8, 18, 8)
