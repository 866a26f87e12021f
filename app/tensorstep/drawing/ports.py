"""The table that stands for an op in the ports style. Sideways, its three rows become columns."""

from __future__ import annotations

from tensorstep.drawing.picture import Box, Rect

PORT_HEIGHT = 15.0


def port_width(box: Box) -> float:
    return 16.0 + 7 * len(str(max(len(box.inputs), box.outputs, 1) - 1))


def table_size(box: Box, label_width: float, label_height: float, sideways: bool) -> tuple[float, float]:
    count = max(len(box.inputs), box.outputs)
    if sideways:
        return label_width + 2 * port_width(box), max(label_height, count * PORT_HEIGHT)
    return max(label_width, count * port_width(box)), label_height + 2 * PORT_HEIGHT


def label_rect(box: Box, rect: Rect, sideways: bool) -> Rect:
    left, top, right, bottom = rect
    if sideways:
        return left + port_width(box), top, right - port_width(box), bottom
    return left, top + PORT_HEIGHT, right, bottom - PORT_HEIGHT


def port_rects(box: Box, rect: Rect, sideways: bool) -> tuple[list[Rect], list[Rect]]:
    """The cells of the inputs and those of the outputs. A row without ports has one empty cell."""
    left, top, right, bottom = rect
    inner = label_rect(box, rect, sideways)
    if sideways:
        return (
            [(left, low, inner[0], high) for low, high in _shares(top, bottom, len(box.inputs))],
            [(inner[2], low, right, high) for low, high in _shares(top, bottom, box.outputs)],
        )
    return (
        [(low, top, high, inner[1]) for low, high in _shares(left, right, len(box.inputs))],
        [(low, inner[3], high, bottom) for low, high in _shares(left, right, box.outputs)],
    )


def port_centres(count: int, length: float) -> tuple[float, ...]:
    """Where edges attach along a row. One more place, in its corner, is for control edges and calls."""
    return (*((low + high) / 2 for low, high in _shares(0, length, count)[:count]), length - 4)


def _shares(start: float, end: float, count: int) -> list[tuple[float, float]]:
    step = (end - start) / max(count, 1)
    return [(start + index * step, start + (index + 1) * step) for index in range(max(count, 1))]
