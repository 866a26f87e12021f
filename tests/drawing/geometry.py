"""What must hold of every picture: nothing overlaps, no label is clipped, no edge ends in mid-air."""

from collections import defaultdict

import numpy as np

from tensorstep.drawing.compose import compose
from tensorstep.drawing.look import Look
from tensorstep.drawing.picture import TITLE_HEIGHT, touching
from tensorstep.drawing.ports import label_rect

LOOKS = [Look(False, style, direction) for style in ("compact", "ports") for direction in ("down", "right")]


class Recorder:
    """Passes requests on to Graphviz, or fails them all like a layout that timed out."""

    def __init__(self, layouts=None):
        self.layouts, self.texts, self.failures = layouts, [], 0

    def run(self, dot):
        self.texts.append(dot)
        answer = self.layouts and self.layouts.run(dot)
        self.failures += answer is None
        return answer


def measure(text, face):
    return 7.0 * len(text)


def draw(outline, expanded, layouts, **options):
    return compose(outline, frozenset(expanded), measure, layouts, **options)


def on_border(point, rect):
    (x, y), (left, top, right, bottom) = point, rect
    return abs(max(left - x, x - right, top - y, y - bottom)) < 0.1


def check_geometry(picture, outline, measure=measure):
    _check_boxes(picture, outline)
    _check_texts(picture, measure)
    _check_edges(picture)


def _check_boxes(picture, outline):
    for index, (box, rect) in enumerate(zip(picture.boxes, picture.rects)):
        around = [picture.box_of_key.get(item.key) for item in outline.by_key[box.key].ancestors()]
        around = [each for each in around if each is not None]
        for outer in [*picture.rects[around], np.array(picture.bounds)]:
            assert (outer[:2] < rect[:2]).all() and (rect[2:] < outer[2:]).all(), box.key
        assert all(picture.rects[each, 1] + TITLE_HEIGHT <= rect[1] for each in around), box.key
        assert set(np.flatnonzero(touching(picture.rects[:index], tuple(rect)))) == set(around), box.key


def _check_texts(picture, measure):
    for box, rect in zip(picture.boxes, picture.rects):
        left, _, right, _ = label_rect(box, rect, picture.sideways) if box.form == "table" else rect
        title = measure(box.title, "title" if box.category != "scope" else "heading")
        detail = measure(box.detail, "detail") + box.badge_width
        rows = [title + detail] if box.form == "open" else [title, detail]
        assert max(rows + [measure(row, "detail") for row in box.parameters]) + 16 <= right - left, box.key
    for text, rect in zip(picture.labels, picture.label_rects):
        assert measure(text, "detail") <= rect[2] - rect[0] + 0.01
        assert touching(picture.label_rects, tuple(rect)).sum() == 1, text
        under = touching(picture.rects, tuple(rect))
        assert picture.is_open[under].all(), text
        for outer in [*picture.rects[under], np.array(picture.bounds)]:
            assert (outer[:2] < rect[:2]).all() and (rect[2:] < outer[2:]).all(), text


def _check_edges(picture):
    curves, tips = defaultdict(list), dict(zip(picture.arrow_edge.tolist(), picture.arrows[:, 0]))
    for edge, segment in zip(picture.segment_edge.tolist(), picture.segments):
        assert not curves[edge] or np.abs(curves[edge][-1][3] - segment[0]).max() < 0.1
        curves[edge].append(segment)
    assert {edge for edges in picture.routes.values() for edge in edges} == set(curves)
    for (source, target), edges in picture.routes.items():
        starts, ends = (np.array([curves[edge][at][at] for edge in edges]) for at in (0, -1))
        start, goal = picture.rects[source], picture.rects[target]
        if touching(goal[None], tuple(start))[0]:
            # A recursive call runs against the flow, up to the title bar of the box that it lies in.
            starts, ends, goal = ends, starts, goal + np.array([0, TITLE_HEIGHT, 0, 0])
        for points, rect, others in ((starts, start, ends), (ends, goal, starts)):
            loose = [point for point in points if np.abs(others - point).max(axis=1).min() > 0.1]
            ends_at = [any(on_border(point, each) for each in (rect, *picture.stub_rects)) for point in loose]
            assert ends_at and all(ends_at), picture.boxes[source].key
        goals = (goal, *picture.stub_rects)
        assert any(on_border(tips[edge], each) for edge in edges if edge in tips for each in goals)
