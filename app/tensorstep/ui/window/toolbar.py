"""The toolbar with the commands that move a run."""

from __future__ import annotations

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QToolBar, QToolButton

from tensorstep.ui.run.rank_selector import RankSelector
from tensorstep.ui.run.run_controls import RunControls
from tensorstep.ui.widgets.actions import Actions
from tensorstep.ui.widgets.basic import label


def run_toolbar(commands: Actions, controls: RunControls, ranks: RankSelector) -> QToolBar:
    bar = QToolBar("Run", movable=False, iconSize=QSize(18, 18))
    bar.setObjectName("Run")
    bar.toggleViewAction().setVisible(False)
    bar.addActions(commands.some("continue", "pause", "full speed"))
    bar.addSeparator()
    bar.addAction(commands["step"])
    bar.addWidget(controls.count)
    bar.addActions(commands.some("next op", "run to", "go to current"))
    bar.addSeparator()
    bar.addActions(commands.some("step back", "previous op"))
    bar.addSeparator()
    bar.addActions(commands.some("restart", "terminate"))
    ranks.add_to(bar)
    bar.addSeparator()
    bar.addWidget(label("Graph ", "muted"))
    bar.addWidget(controls.graphs)
    bar.addActions(commands.some("previous node", "next node"))
    for action in commands.some("continue", "pause", "full speed", "step", "next op"):
        if isinstance(button := bar.widgetForAction(action), QToolButton):
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return bar
