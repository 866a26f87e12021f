"""A level as DOT text, and Graphviz's answer as an arrangement. No name from a model gets into the text."""

from __future__ import annotations

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.level import NODE_GAP, Arrangement, Cell, Level

# Sizes in HTML labels are 16-bit, so a level with a larger cell is laid out in miniature.
LARGEST_CELL = 30_000
HURRY_FROM = 250
_TABLE = '<TABLE BORDER="0" CELLBORDER="0" CELLPADDING="0" CELLSPACING="0">'


def arrange_with_dot(level: Level, layouts: LayoutProcess) -> Arrangement | None:
    cells = level.all_cells
    scale = min(1.0, LARGEST_CELL / max(max(cell.width, cell.height) for cell in cells))
    answer = layouts.run(dot_text(level, scale))
    if answer is None or len(answer["nodes"]) != len(cells):
        return None
    centres = [answer["nodes"][f"n{index}"] for index in range(len(cells))]
    splines = [answer["edges"].get(f"e{index}", []) for index in range(len(level.wires))]
    return Arrangement(
        [(x / scale, -y / scale) for x, y in centres],
        [[(x / scale, -y / scale) for x, y in zip(flat[::2], flat[1::2])] for flat in splines],
    )


def dot_text(level: Level, scale: float = 1.0) -> str:
    inch = 72 / scale
    lines = [
        "digraph {",
        f"nodesep={NODE_GAP / inch:.4f}; ranksep={level.layer_gap / inch:.4f};",
        'node [shape=box, fixedsize=true, label=""]; edge [dir=none];',
    ]
    if len(level.wires) >= HURRY_FROM:
        lines.append("nslimit=4; mclimit=0.3;")
    # A port in the middle of a side needs no table, and a plain box is much cheaper.
    tables = {
        index for index, cell in enumerate(level.cells) if {*cell.inlets, *cell.outlets} - {cell.width / 2}
    }
    for index, cell in enumerate(level.all_cells):
        if index in tables:
            lines.append(f"n{index} [shape=plain, fixedsize=false, label=<{_table(cell, scale)}>];")
        else:
            lines.append(f"n{index} [width={cell.width / inch:.4f}, height={cell.height / inch:.4f}];")
    first = len(level.cells)
    for end, count in (("source", level.entries), ("sink", level.exits)):
        if count:
            lines.append(f"{{rank={end}; {' '.join(f'n{first + each};' for each in range(count))}}}")
        first += count
    # Labelled tensors are the main flow, which is to run straighter than weights and bundles do.
    flow = {(wire.tail, wire.net) for wire in level.wires if wire.label}
    against_stubs = 16 if any(wire.is_stub for wire in level.wires) else 1
    for index, wire in enumerate(level.wires):
        tail = _end(wire.tail, f"o{wire.tail_port}", "s", tables) if wire.tail_port >= 0 else f"n{wire.tail}"
        head = _end(wire.head, f"i{wire.head_port}", "n", tables) if wire.head_port >= 0 else f"n{wire.head}"
        weight = (4 if (wire.tail, wire.net) in flow else 1) * (1 if wire.is_stub else against_stubs)
        lines.append(f"{tail} -> {head} [id=e{index}{f', weight={weight}' * (weight > 1)}];")
    return "\n".join([*lines, "}"])


def _end(cell: int, port: str, side: str, tables: set[int]) -> str:
    return f"n{cell}:{port}:{side}" if cell in tables else f"n{cell}:{side}"


def _table(cell: Cell, scale: float) -> str:
    width, height = max(1, round(cell.width * scale)), max(3, round(cell.height * scale))
    rows = (
        _port_row("i", cell.inlets, width, scale),
        _blank(width, height - 2),
        _port_row("o", cell.outlets, width, scale),
    )
    return _TABLE + "".join(f"<TR>{row}</TR>" for row in rows) + "</TABLE>"


def _port_row(prefix: str, ports: tuple[float, ...], width: int, scale: float) -> str:
    """A table of its own, because the rows of one table share their columns."""
    blanks, used = [], 0
    for x, index in sorted((x, index) for index, x in enumerate(ports)):
        gap = round(x * scale) - 1 - used
        if gap > 0:
            blanks.append(_blank(gap, 1))
        blanks.append(_blank(2, 1, f' PORT="{prefix}{index}"'))
        used += max(gap, 0) + 2
    if used < width:
        blanks.append(_blank(width - used, 1))
    return f"<TD>{_TABLE}<TR>{''.join(blanks)}</TR></TABLE></TD>"


def _blank(width: int, height: int, port: str = "") -> str:
    return f'<TD WIDTH="{width}" HEIGHT="{height}" FIXEDSIZE="TRUE"{port}></TD>'
