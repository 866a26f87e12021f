"""The canvas's fonts, and its colours as mixed from the theme's."""

from __future__ import annotations

from PySide6.QtGui import QColor, QFont, QFontInfo, QFontMetricsF, QGuiApplication

from tensorstep.drawing.captions import Face, Measure
from tensorstep.ui.theme import Colors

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
# Viridis, whose lightness alone carries the order, so that it reads with any colour vision.
_RAMP = ("#fde725", "#90d743", "#35b779", "#21918c", "#31688e", "#443983", "#440154")
CATEGORIES = (*_HUES, "other", "weight", "constant", "scope")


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


class Style:
    def __init__(self, colors: Colors) -> None:
        self.colors = colors
        self.fonts = {face: font(face) for face in _FACES}
        self.background = QColor(colors.base)
        self.text = QColor(colors.text)
        self.muted = QColor(colors.muted)
        self.edge = mix(colors.base, colors.muted, 0.8)
        self.frame = mix(colors.base, colors.muted, 0.42)
        self.title_bar = mix(colors.base, colors.muted, 0.17)
        self.floors = (mix(colors.base, colors.muted, 0.015), mix(colors.base, colors.muted, 0.06))
        """Open scopes alternate between these with depth."""
        card = colors.window if colors.dark else colors.base
        self.fills = {name: mix(card, hue, 0.22 if colors.dark else 0.13) for name, hue in _HUES.items()}
        self.lines = {name: mix(card, hue, 0.8) for name, hue in _HUES.items()}
        for name, fill, line in (
            ("other", 0.08 if colors.dark else 0, 0.65),
            ("weight", 0.07, 0.42),
            ("constant", 0, 0.35),
            ("scope", 0.13, 0.9),
        ):
            self.fills[name] = mix(card, colors.muted, fill)
            self.lines[name] = mix(card, colors.muted, line)

    def heat(self, share: float) -> QColor:
        """From 0 to 1. The high end is the one that stands out from the background."""
        along = min(max(1 - share if self.colors.dark else share, 0.0), 1.0) * (len(_RAMP) - 1)
        low = min(int(along), len(_RAMP) - 2)
        return mix(_RAMP[low], _RAMP[low + 1], along - low)
