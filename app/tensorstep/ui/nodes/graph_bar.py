"""The bar over the canvas."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from tensorstep.ui.nodes.breadcrumb import Breadcrumb
from tensorstep.ui.widgets.actions import Actions
from tensorstep.ui.widgets.basic import named, panel_bar, stack
from tensorstep.ui.widgets.icons import icon

SCOPES_MENU, COLOUR_MENU = "Expand and c&ollapse", "&Colour by"
"""The submenus of View that the bar shows as buttons too."""


class GraphBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.breadcrumb = Breadcrumb()

    def offer(self, commands: Actions) -> None:
        bar = panel_bar(*commands.some("back", "forward"), self.breadcrumb)
        bar.addWidget(_menu_button("Scopes", "scope", commands.menus[f"&View/{SCOPES_MENU}"]))
        bar.addWidget(_menu_button("Colour", "colour", commands.menus[f"&View/{COLOUR_MENU}"]))
        for group in (("ports", "full view", "left to right"), ("zoom out", "zoom in", "fit", "full screen")):
            bar.addSeparator()
            bar.addActions(commands.some(*group))
        stack(self, named(bar, "Graph tools"))


def _menu_button(text: str, picture: str, menu: QMenu) -> QToolButton:
    name = menu.title().replace("&", "")
    button = named(QToolButton(), name)
    button.setText(text)
    button.setIcon(icon(picture))
    button.setToolTip(name)
    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    button.setMenu(menu)
    return button
