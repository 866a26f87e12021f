"""What a box says, and how large it must be to say it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from tensorstep.drawing.level import Cell
from tensorstep.drawing.picture import TITLE_HEIGHT, Box, Form
from tensorstep.graph.model import Node, TensorSpec, shape_text
from tensorstep.graph.outline import Item, Outline

Face = Literal["title", "heading", "detail"]
Measure = Callable[[str, Face], float]

WIDEST_TEXT = 190.0
TOGGLE_WIDTH = 22.0
"""Room for the plus or minus sign of a scope."""
BADGE_PADDING = 16.0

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


def elided(text: str, face: Face, measure: Measure) -> tuple[str, float]:
    """The text, shortened in the middle since both ends tell names apart, and its width."""
    shown = text = sanitised(text, 80)
    keep = len(text)
    while (width := measure(shown, face)) > WIDEST_TEXT and keep > 1:
        keep = max(1, min(keep - 1, int(keep * WIDEST_TEXT / width)))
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


def box_for(item: Item, outline: Outline, is_open: bool, measure: Measure) -> Box:
    if item.kind == "leaf":
        node = outline.nodes[item.node]
        form = _FORMS.get(node.kind, "op")
        tint = category(node.op) if node.kind == "op" else node.kind
        detail = _detail(node, outline)
        title = elided(item.label, "title", measure)
        return Box(
            item.key, form, tint, *title, *elided("" if detail == item.label else detail, "detail", measure)
        )
    count = item.last - item.first
    detail = f"{count:,} node{'' if count == 1 else 's'}"
    if item.kind == "body":
        detail = f"{outline.program.graphs[item.graph].kind} · {detail}"
    stacked = item.kind == "aggregate"
    form = "open" if is_open else "stack" if stacked else "closed"
    tint = category(outline.nodes[outline.leaves[item.first]].op) if stacked else "scope"
    box = Box(
        item.key, form, tint, *elided(item.label, "heading", measure), *elided(detail, "detail", measure)
    )
    if item.key in outline.repeats:
        badge = f"×{outline.repeats[item.key][1]:,}"
        box = box._replace(badge=badge, badge_width=measure(badge, "detail") + BADGE_PADDING)
    return box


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


def cell_for(box: Box) -> Cell:
    """For an open scope, the least that its title bar needs."""
    text = max(box.title_width, box.detail_width + box.badge_width)
    if box.form == "open":
        width, height = box.title_width + box.detail_width + box.badge_width + TOGGLE_WIDTH + 32, TITLE_HEIGHT
    elif box.form in ("closed", "stack"):
        width, height = max(text + TOGGLE_WIDTH + 32, 112), 46
    else:
        width, height = max(text + (40 if box.form == "egg" else 26), 72), 38 if box.detail else 30
    # Coarse widths let blocks that differ only in a digit share one layout.
    return Cell(math.ceil(width / 8) * 8, height, _CORNERS.get(box.form, 0))
