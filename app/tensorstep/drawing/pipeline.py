"""Lay a data pipeline out from left to right. It is a tree, so this needs no Graphviz."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from tensorstep.drawing.captions import Measure, elided, sanitised
from tensorstep.graph.pipeline import Pipeline, Stage, setting_text

Point = tuple[float, float]

TITLE_LINE, DETAIL_LINE, PADDING = 18, 14, 8
CAPTION_HEIGHT = 26
_OPERATOR_HEIGHT, _OPERATOR_GAP = 26, 13
_NARROWEST, _LOWEST = 80, 46
_COLUMN_GAP, _JOIN_GAP, _ROW_GAP, _PIPELINE_GAP = 28, 52, 22, 30
_MOST_DETAILS, _LONGEST_CAPTION = 3, 70
_HEADLINES = (
    "batch_size", "buffer_size", "count", "size", "input_columns", "columns", "dataset_dir", "root", "split",
    "usage", "attribute", "num_samples", "num_workers", "collate_fn",
)  # fmt: skip
"""Settings that are worth a line in the box."""


@dataclass(eq=False)
class Card:
    """The box of a stage or an operator."""

    stage: Stage
    title: str
    details: list[str]
    width: float
    height: float
    x: float = 0
    y: float = 0
    operators: list[Card] = field(default_factory=list)
    holder: Card | None = None
    inputs: list[Card] = field(default_factory=list)
    reader: Card | None = None

    @property
    def text_height(self) -> float:
        return TITLE_LINE + DETAIL_LINE * len(self.details)

    def holds(self, x: float, y: float) -> bool:
        return 0 <= x - self.x <= self.width and 0 <= y - self.y <= self.height


@dataclass
class PipelineMap:
    cards: list[Card] = field(default_factory=list)
    """Each stage after its inputs, and followed by its operators."""
    arrows: list[tuple[Point, Point]] = field(default_factory=list)
    """From stage to stage, rightwards, and from operator to operator, downwards."""
    captions: list[tuple[str, float]] = field(default_factory=list)
    """The name of each pipeline, and its top."""
    width: float = 0
    height: float = 0

    def card_at(self, x: float, y: float) -> Card | None:
        return next((card for card in reversed(self.cards) if card.holds(x, y)), None)


def lay_out(pipelines: list[Pipeline], measure: Measure) -> PipelineMap:
    result = PipelineMap()
    for pipeline in pipelines:
        top = result.height + _PIPELINE_GAP * bool(result.cards)
        if pipeline.name:
            caption = sanitised(pipeline.name, _LONGEST_CAPTION)
            result.captions.append((caption, top))
            result.width, top = max(result.width, measure(caption, "title")), top + CAPTION_HEIGHT
        cards: list[Card] = []
        for stage in pipeline.stages:
            cards.append(card := _card(stage, measure))
            card.inputs = [cards[each] for each in stage.inputs]
            for each in card.inputs:
                each.reader = card
        _place(cards, top)
        for card in cards:
            result.cards += [card, *card.operators]
            result.arrows += _arrows(card)
            result.width = max(result.width, card.x + card.width)
            result.height = max(result.height, card.y + card.height)
    return result


def headlines(stage: Stage) -> list[str]:
    values = {name: stage.settings.get(name) for name in _HEADLINES}
    shown = [
        name
        for name, value in values.items()
        if value and value not in ("default_collate", "default_convert")
    ]
    return [f"{name}: {setting_text(values[name])}" for name in shown[:_MOST_DETAILS]]


def _card(stage: Stage, measure: Measure) -> Card:
    title, width = elided(stage.type, "heading", measure)
    details = [elided(each, "detail", measure) for each in headlines(stage)]
    labels = [elided(each.type, "title", measure) for each in stage.operations]
    widest = max([width, *(each for _, each in details), *(each + 2 * PADDING for _, each in labels)])
    card = Card(
        stage, title, [text for text, _ in details], max(math.ceil(widest) + 3 * PADDING, _NARROWEST), 0
    )
    card.operators = [
        Card(operation, text, [], card.width - 2 * PADDING, _OPERATOR_HEIGHT, holder=card)
        for operation, (text, _) in zip(stage.operations, labels)
    ]
    inside = len(labels) * (_OPERATOR_HEIGHT + _OPERATOR_GAP) - (_OPERATOR_GAP - PADDING) * bool(labels)
    card.height = max(card.text_height + inside + 2 * PADDING, _LOWEST)
    return card


def _place(cards: list[Card], top: float) -> None:
    """Every branch gets a band of its own, so nothing overlaps and no edges cross."""
    above: dict[Card, float] = {}
    below: dict[Card, float] = {}
    """How far a stage and all that feeds it reach from the stage's middle."""
    drop: dict[Card, float] = {}
    """From the middle of a stage's reader to its own."""
    for card in cards:
        above[card] = below[card] = card.height / 2
        if card.inputs:
            first, last = card.inputs[0], card.inputs[-1]
            drop[first] = 0
            for upper, lower in zip(card.inputs, card.inputs[1:]):
                drop[lower] = drop[upper] + below[upper] + _ROW_GAP + above[lower]
            middle = drop[last] / 2
            for each in card.inputs:
                drop[each] -= middle
            above[card] = max(above[card], above[first] + middle)
            below[card] = max(below[card], below[last] + middle)
    for card in reversed(cards):
        if (reader := card.reader) is None:
            card.y = top + above[card] - card.height / 2
        else:
            card.x = reader.x - card.width - (_JOIN_GAP if len(reader.inputs) > 1 else _COLUMN_GAP)
            card.y = reader.y + (reader.height - card.height) / 2 + drop[card]
    left = min(card.x for card in cards)
    for card in cards:
        card.x -= left
        for number, operator in enumerate(card.operators):
            operator.x = card.x + PADDING
            operator.y = card.y + card.text_height + 2 * PADDING + number * (_OPERATOR_HEIGHT + _OPERATOR_GAP)


def _arrows(card: Card) -> list[tuple[Point, Point]]:
    spacing, centre = min(12, (card.height - 2 * PADDING) / max(len(card.inputs), 1)), card.x + card.width / 2
    first = card.y + (card.height - spacing * (len(card.inputs) - 1)) / 2
    return [
        ((each.x + each.width, each.y + each.height / 2), (card.x, first + number * spacing))
        for number, each in enumerate(card.inputs)
    ] + [
        ((centre, upper.y + upper.height), (centre, lower.y))
        for upper, lower in zip(card.operators, card.operators[1:])
    ]
