"""A cheap layered layout for levels that are too much for Graphviz. Cells never overlap; edges may cross."""

from __future__ import annotations

from tensorstep.drawing.level import LAYER_GAP, NODE_GAP, Arrangement, Level, Point


def arrange_in_layers(level: Level) -> Arrangement:
    cells = level.all_cells
    sources: list[list[int]] = [[] for _ in cells]
    for wire in level.wires:
        sources[wire.head].append(wire.tail)
    rows: dict[int, list[int]] = {}
    for index, layer in enumerate(_layers(level, sources)):
        rows.setdefault(layer, []).append(index)
    centres: dict[int, Point] = {}
    top = 0.0
    for _, row in sorted(rows.items()):
        above = {index: [centres[each][0] for each in sources[index] if each in centres] for index in row}
        wanted = {index: sum(xs) / len(xs) for index, xs in above.items() if xs}
        middle = sum(wanted.values()) / len(wanted) if wanted else 0.0
        row.sort(key=lambda index: wanted.get(index, middle))
        height = max(cells[index].height for index in row)
        # Pulling each row towards the axis stops a long chain from drifting sideways.
        left = middle / 2 - sum(cells[index].width + NODE_GAP for index in row) / 2
        for index in row:
            centres[index] = (left + cells[index].width / 2, top + height / 2)
            left += cells[index].width + NODE_GAP
        top += height + LAYER_GAP
    return Arrangement([centres[index] for index in range(len(cells))], [[] for _ in level.wires])


def _layers(level: Level, sources: list[list[int]]) -> list[int]:
    """Longest paths by depth-first search, which ignores the edge that closes a cycle."""
    count = len(level.cells)
    layers = [0] * count
    seen = [False] * count
    for start in range(count):
        stack = [] if seen[start] else [(start, iter(sources[start]))]
        seen[start] = True
        while stack:
            index, rest = stack[-1]
            source = next((each for each in rest if each < count and not seen[each]), None)
            if source is None:
                layers[index] = 1 + max((layers[each] for each in sources[index] if each < count), default=0)
                stack.pop()
            else:
                seen[source] = True
                stack.append((source, iter(sources[source])))
    layers += [0] * level.entries + [max(layers, default=0) + 1] * level.exits
    # A weight belongs just above its first reader, not at the top of the level.
    first_reader: dict[int, int] = {}
    for wire in level.wires:
        if wire.tail < count and not sources[wire.tail]:
            first_reader[wire.tail] = min(layers[wire.head], first_reader.get(wire.tail, layers[wire.head]))
    for index, layer in first_reader.items():
        layers[index] = max(1, layer - 1)
    return layers
