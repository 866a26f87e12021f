"""Light and dark colours. Meanings use the Okabe-Ito hues, which colour-blind users can tell apart."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

from tensorstep.system.paths import RESOURCES


@dataclass(frozen=True)
class Colors:
    dark: bool
    window: str
    base: str
    raised: str
    border: str
    text: str
    muted: str
    accent: str
    accent_soft: str
    on_accent: str
    origin: str
    origin_soft: str
    hit: str
    hit_soft: str
    current: str
    current_soft: str
    group: str


LIGHT = Colors(
    dark=False, window="#f3f4f6", base="#ffffff", raised="#e8eaee", border="#d3d7de", text="#1c2128",
    muted="#626b78", accent="#0b69c7", accent_soft="#d9e9fb", on_accent="#ffffff", origin="#c8420a",
    origin_soft="#fde4d8", hit="#a86f00", hit_soft="#fdf0cd", current="#00805d", current_soft="#d6f2e8",
    group="#a8447c",
)  # fmt: skip
DARK = Colors(
    dark=True, window="#22262d", base="#191c21", raised="#2f353e", border="#3b424d", text="#e3e7ed",
    muted="#98a2b0", accent="#56a9f2", accent_soft="#1f3b57", on_accent="#0d1b29", origin="#ff8452",
    origin_soft="#4b2617", hit="#f0c04a", hit_soft="#433715", current="#35cfa0", current_soft="#153c31",
    group="#e592c0",
)  # fmt: skip
SERIES = ("#2f8fdc", "#e69f00", "#009e73", "#cc79a7", "#8c6fe0", "#d55e00", "#999933")
"""Curves, which must show on both backgrounds."""


class Theme(QObject):
    """The colours in force. Widgets that paint for themselves repaint on `changed`."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.colors = LIGHT
        self.mode = ""

    def apply(self, mode: str) -> None:
        """`mode` is system, light or dark."""
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        first = not self.mode
        if first:
            app.setStyle("Fusion")
            QGuiApplication.styleHints().colorSchemeChanged.connect(lambda: self.apply(self.mode))
        self.mode = mode
        system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        colors = DARK if mode == "dark" or (mode == "system" and system_is_dark) else LIGHT
        if first or colors is not self.colors:
            self.colors = colors
            app.setPalette(_palette(colors))
            app.setStyleSheet(_style_sheet(colors))
            self.changed.emit()


def _style_sheet(colors: Colors) -> str:
    folder = RESOURCES / "themes"
    sheet = Template((folder / "window.qss").read_text(encoding="utf-8"))
    return sheet.substitute(asdict(colors), folder=folder.as_posix(), mode="dark" if colors.dark else "light")


def _palette(colors: Colors) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(colors.window), QColor(colors.window))
    for roles, color in (
        ((role.Base, role.ToolTipBase), colors.base),
        ((role.AlternateBase,), colors.window),
        ((role.Button,), colors.raised if colors.dark else colors.base),
        ((role.Text, role.WindowText, role.ButtonText, role.ToolTipText, role.HighlightedText), colors.text),
        ((role.PlaceholderText,), colors.muted),
        ((role.Highlight,), colors.accent_soft),
        ((role.Link, role.LinkVisited, role.Accent), colors.accent),
    ):
        for each in roles:
            palette.setColor(each, QColor(color))
    faded = QColor(colors.muted)
    faded.setAlpha(150)
    for each in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, faded)
    return palette


theme = Theme()
