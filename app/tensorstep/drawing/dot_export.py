"""A graph as DOT text for the user's own Graphviz: open scopes are clusters, and ops with ports are tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tensorstep.drawing.captions import sanitised, spec_text
from tensorstep.drawing.dot_quoting import in_table, quoted
from tensorstep.drawing.picture import Box, Picture
from tensorstep.drawing.visible import Link, Visible
from tensorstep.graph.model import Port, TensorSpec
from tensorstep.graph.outline import Item

_LONGEST_LINE = 60
_HURRY_FROM = 1500
"""With more boxes than this, Graphviz would take many minutes over its best layout."""
_SHAPES = {"egg": "egg", "octagon": "octagon", "closed": "folder", "stack": "box3d"}
_TABLE = '<TABLE BORDER="0" CELLSPACING="0"'


class Ink(NamedTuple):
    """Colours are #rrggbb."""

    fill: str
    line: str
    text: str
    mark: str = ""
    """Why it is highlighted, in words."""


def graph_dot(
    visible: Visible,
    picture: Picture,
    real: Mapping[Port, TensorSpec],
    inks: list[Ink],
    edge_ink: Callable[[int, int], Ink],
    legend: str = "",
) -> str:
    """`inks` goes by the picture's boxes, and `edge_ink` by the two boxes that an edge joins."""
    writer = _Writer(visible, picture, real, inks, edge_ink)
    return "\n".join(
        [
            'digraph "Graph" {',
            f"  rankdir={'LR' if picture.sideways else 'TB'}; compound=true; newrank=true;",
            "  labeljust=l; fontname=Helvetica; fontsize=12;",
            "  node [shape=box, style=filled, fontname=Helvetica, fontsize=11];",
            "  edge [fontname=Helvetica, fontsize=9, arrowsize=0.7];",
            *(["  nslimit=0.2; mclimit=0.1; splines=line;"] if len(picture.boxes) > _HURRY_FROM else []),
            *writer.members(visible.outline.root, "  "),
            *writer.edges(),
            # Last, or the clusters would inherit these.
            *([f"  labelloc=t; label=<{legend}>;"] if legend else []),
            "}\n",
        ]
    )


def legend_table(title: str, swatches: list[tuple[str, str]]) -> str:
    """Each swatch is a text and the colour that stands for it."""
    colours = "".join(f'<TD BORDER="1" HEIGHT="12" BGCOLOR="{colour}"></TD>' for _, colour in swatches)
    texts = "".join(f'<TD WIDTH="66">{in_table(text)}</TD>' for text, _ in swatches)
    heading = f'<TD COLSPAN="{len(swatches)}" ALIGN="LEFT">{in_table(sanitised(title, _LONGEST_LINE))}</TD>'
    return f"{_TABLE}>{_line_up([heading, colours, texts], stacked=True)}</TABLE>"


class _Writer(NamedTuple):
    visible: Visible
    picture: Picture
    real: Mapping[Port, TensorSpec]
    inks: list[Ink]
    edge_ink: Callable[[int, int], Ink]

    def members(self, scope: Item, indent: str) -> Iterator[str]:
        for item in self.visible.members[scope]:
            index = self._box(item)
            box, ink = self.picture.boxes[index], self.inks[index]
            colours = f'fillcolor="{ink.fill}", color="{ink.line}", fontcolor="{ink.text}"'
            colours += f", penwidth={3 if ink.mark else 1}"
            texts = [item.label, f"{box.detail} {box.badge}".strip(), *box.parameters]
            lines = [
                sanitised(text, _LONGEST_LINE) for text in (*texts, ink.mark and f"[{ink.mark}]") if text
            ]
            if box.form == "open":
                yield f"{indent}subgraph cluster_{index} {{"
                yield f'{indent}  graph [label={quoted("   ".join(lines))}, style="rounded,filled", {colours}];'
                yield from self.members(item, indent + "  ")
                yield f"{indent}}}"
                continue
            if box.form == "table":
                form = f"shape=plain, label=<{_table(box, lines, ink, self.picture.sideways)}>"
            else:
                form = f"shape={_SHAPES.get(box.form, 'box')}, label={quoted(*lines)}"
            name = self.visible.outline.nodes[item.node].name if item.kind == "leaf" else item.label
            yield f"{indent}n{index} [{form}, tooltip={quoted(name)}, {colours}];"

    def edges(self) -> Iterator[str]:
        leave, arrive = ("e", "w") if self.picture.sideways else ("s", "n")
        labelled: set[Port | None] = {None}
        for link, tensor in self.visible.links.items():
            ink = self.edge_ink(self._box(link.source), self._box(link.target))
            tail, head = f"n{self._box(link.source)}", f"n{self._box(self._first_in(link.target))}"
            settings = [f'color="{ink.line}"', *(["penwidth=2.5"] if ink.mark else [])]
            if link.dashed:
                settings += ["style=dashed", *self._to_cluster(link)]
            elif link.slot < self.picture.boxes[self._box(link.source)].outputs:
                tail += f":O{link.slot}:{leave}"
            if link.port >= 0:
                head += f":I{link.port}:{arrive}"
            if tensor is not None and tensor not in labelled and (text := self._spec_text(tensor)):
                labelled.add(tensor)
                settings += [
                    f"label={quoted(' ' + sanitised(text, _LONGEST_LINE))}",
                    f'fontcolor="{ink.text}"',
                ]
            yield f"  {tail} -> {head} [{', '.join(settings)}];"

    def _box(self, item: Item) -> int:
        return self.picture.box_of_key[item.key]

    def _first_in(self, item: Item) -> Item:
        while item in self.visible.members:
            item = self.visible.members[item][0]
        return item

    def _to_cluster(self, link: Link) -> list[str]:
        """Graphviz cannot end an edge on a cluster that it starts in, so a recursive call ends on a member."""
        outside = link.target in self.visible.members and link.target not in link.source.ancestors()
        return [f"lhead=cluster_{self._box(link.target)}"] if outside else []

    def _spec_text(self, tensor: Port) -> str:
        node = self.visible.outline.nodes[tensor.node]
        declared = node.outputs[tensor.slot] if tensor.slot < len(node.outputs) else TensorSpec()
        spec = self.real.get(tensor, declared)
        # Other kinds have the declared one written on them.
        return spec_text(spec) if node.kind == "op" or spec[1:] != declared[1:] else ""


def _table(box: Box, lines: list[str], ink: Ink, sideways: bool) -> str:
    """Each row is a table of its own, because the rows of one table share their columns."""
    inputs = [
        f'<TD PORT="I{at}">I{at}{"" if given else " absent"}</TD>' for at, given in enumerate(box.inputs)
    ]
    outputs = [f'<TD PORT="O{at}">O{at}</TD>' for at in range(box.outputs)]
    label = [f'<TD CELLPADDING="5">{"<BR/>".join(map(in_table, lines))}</TD>']
    inner = f'{_TABLE} CELLBORDER="{2 if ink.mark else 1}" CELLPADDING="2">'
    parts = [
        f"<TD>{inner}{_line_up(cells or ['<TD> </TD>'], stacked=sideways)}</TABLE></TD>"
        for cells in (inputs, label, outputs)
    ]
    return f'{_TABLE} CELLBORDER="0" CELLPADDING="0">{_line_up(parts, stacked=not sideways)}</TABLE>'


def _line_up(cells: list[str], stacked: bool) -> str:
    return f"<TR>{('</TR><TR>' if stacked else '').join(cells)}</TR>"
