"""The canvas's fonts, and its colours as mixed from the theme's."""

from __future__ import annotations

from functools import cache, cached_property
from typing import NamedTuple

from PySide6.QtGui import QColor, QFont, QFontInfo, QFontMetricsF, QGuiApplication

from tensorstep.drawing.captions import Face, Measure
from tensorstep.ui.widgets.theme import Colors

_FACES: dict[Face, tuple[int, QFont.Weight]] = {
    "title": (12, QFont.Weight.Normal),
    "heading": (12, QFont.Weight.Bold),
    "detail": (10, QFont.Weight.Normal),
}
_HUES = {
    "matrix": "#2f7fd8",
    "activation": "#cc79a7",
    "norm": "#1fa6a0",
    "reduce": "#8a6fdf",
    "shape": "#a39a55",
    "input": "#56b4e9",
    "output": "#56b4e9",
}
# After viridis: lightness alone carries the order, so that it reads with any colour vision.
_RAMP = ("#f4f3c1", "#b5e08a", "#4ac16d", "#21918c", "#31688e", "#443983", "#3b1a5a")
BOX_KINDS = (*_HUES, "other", "weight", "constant", "scope", "current", "hit", "origin", "faulty")
HEAT_STEPS = 64
DIMMED = 0.28


def font(face: Face) -> QFont:
    size, weight = _FACES[face]
    result = QFont(QFontInfo(QGuiApplication.font()).family())
    result.setStyleHint(QFont.StyleHint.SansSerif)
    result.setPixelSize(size)
    result.setWeight(weight)
    # Hinted text does not scale in proportion, and would outgrow its box at some zooms.
    result.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return result


def text_measure() -> Measure:
    """For use on the calling thread alone."""
    metrics = {face: QFontMetricsF(font(face)) for face in _FACES}
    return lambda text, face: metrics[face].horizontalAdvance(text)


def mix(under: QColor | str, over: QColor | str, share: float) -> QColor:
    a, b = QColor(under), QColor(over)
    pairs = ((a.red(), b.red()), (a.green(), b.green()), (a.blue(), b.blue()))
    red, green, blue = (round(low + (high - low) * share) for low, high in pairs)
    return QColor(red, green, blue)


def _lightness(color: QColor) -> float:
    return 0.2126 * color.redF() ** 2.2 + 0.7152 * color.greenF() ** 2.2 + 0.0722 * color.blueF() ** 2.2


class BoxColors(NamedTuple):
    """The colours of one box."""

    fill: QColor
    line: QColor
    text: QColor
    muted: QColor


class Style:
    def __init__(self, colors: Colors, strength: float = 1.0) -> None:
        """A `strength` below 1 fades everything towards the background."""
        self.colors, self._strength = colors, strength
        self.fonts = {face: font(face) for face in _FACES}
        self.measure = cache(text_measure())
        self.background = QColor(colors.base)
        self.text = self._toned(colors.text)
        self.muted = self._toned(colors.muted)
        self.edge = self._grey(0.8)
        self.frame = self._grey(0.42)
        self.title_bar = self._grey(0.17)
        self.floors = (mix(colors.base, colors.muted, 0.015), mix(colors.base, colors.muted, 0.06))
        """Open scopes alternate between these with depth."""
        card = colors.window if colors.dark else colors.base
        tints = {name: (hue, 0.22 if colors.dark else 0.13, 0.8) for name, hue in _HUES.items()} | {
            "other": (colors.muted, 0.08 if colors.dark else 0, 0.65),
            "weight": (colors.muted, 0.07, 0.42),
            "constant": (colors.muted, 0, 0.35),
            "scope": (colors.muted, 0.13, 0.9),
        }
        plain = {
            name: (mix(card, hue, fill), mix(card, hue, line)) for name, (hue, fill, line) in tints.items()
        }
        for name in ("current", "hit", "origin"):
            plain[name] = QColor(getattr(colors, f"{name}_soft")), QColor(getattr(colors, name))
        palette = [
            BoxColors(*plain[name], QColor(colors.text), QColor(colors.muted)) for name in BOX_KINDS[:-1]
        ]
        heats = [self.heat(step / (HEAT_STEPS - 1)) for step in range(HEAT_STEPS)]
        for fill in (QColor(colors.origin), *heats):
            ink = QColor("#000000" if _lightness(fill) > 0.18 else "#ffffff")
            palette.append(BoxColors(fill, mix(fill, colors.text, 0.3), ink, ink))
        self._box_colors = [BoxColors(*map(self._toned, each)) for each in palette]
        self.fills = {name: each.fill for name, each in zip(BOX_KINDS, self._box_colors)}

    @cached_property
    def dimmed(self) -> Style:
        return Style(self.colors, DIMMED)

    def box_colors(self, index: int) -> BoxColors:
        """Those that `BOX_KINDS` names, then the steps of the heat ramp, then all of these dimmed."""
        return (
            self._box_colors[index]
            if index < len(self._box_colors)
            else self.dimmed.box_colors(index - len(self._box_colors))
        )

    def heat(self, share: float) -> QColor:
        """From 0 to 1. The high end is the one that stands out from the background."""
        along = min(max(1 - share if self.colors.dark else share, 0.0), 1.0) * (len(_RAMP) - 1)
        low = min(int(along), len(_RAMP) - 2)
        return mix(_RAMP[low], _RAMP[low + 1], along - low)

    def _grey(self, share: float) -> QColor:
        return mix(self.colors.base, self.colors.muted, share * self._strength)

    def _toned(self, color: QColor | str) -> QColor:
        return mix(self.colors.base, color, self._strength)
