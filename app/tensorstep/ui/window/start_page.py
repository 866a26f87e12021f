"""The first page: open something, pick up a recent file, or try a demo."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QPushButton, QScrollArea, QVBoxLayout, QWidget

from tensorstep.system.paths import RESOURCES
from tensorstep.ui.widgets.basic import ElidedLabel, label, named, shortened, stack
from tensorstep.wire.launch import DEMO_SCENARIOS, Launch

_WIDTH = 780
_RECENT_SHOWN, _COMMANDS_SHOWN = 6, 4
EXAMPLES = {
    str(RESOURCES / "examples" / name): about
    for name, about in (("train_nan.py", "PyTorch"), ("jax_nan.py", "JAX"), ("mindspore_nan.py", "MindSpore"))
}


class StartPage(QScrollArea):
    chosen = Signal(str)
    command_chosen = Signal(object)
    """A Launch, or None for a new one."""
    browse = Signal()
    browse_folder = Signal()

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName("Start page")
        self.cards: dict[str, QPushButton] = {}
        self.problem = label(role="error", wrap=True)
        self._recent_title, self._recent = label("Recent", "heading"), QGridLayout()
        demos = QGridLayout()
        for number, (name, (title, about)) in enumerate(DEMO_SCENARIOS.items()):
            demos.addWidget(self._card(f"demo:{name}", title, about), number // 2, number % 2)
        column = QWidget(maximumWidth=_WIDTH)
        layout = QVBoxLayout(column)
        layout.setSpacing(10)
        layout.addStretch(2)
        layout.addLayout(self._masthead())
        layout.addSpacing(8)
        layout.addLayout(self._opener())
        about = "Open a training script, an ONNX model, MindSpore's files or a recording, or compare two models or runs."
        layout.addWidget(label(about, "muted", wrap=True))
        layout.addWidget(self.problem)
        layout.addWidget(self._recent_title)
        layout.addLayout(self._recent)
        layout.addSpacing(6)
        layout.addWidget(
            label("Try a script whose loss turns NaN: press Continue, and land on the line", "heading")
        )
        examples = QHBoxLayout()
        for path, about in EXAMPLES.items():
            examples.addWidget(self._card(path, os.path.basename(path), about), 1)
        layout.addLayout(examples)
        layout.addSpacing(6)
        layout.addWidget(label("Or try a small training run on the mock device", "heading"))
        layout.addLayout(demos)
        layout.addStretch(3)
        page = QWidget()
        QHBoxLayout(page).addWidget(column)
        self.setWidget(page)

    def show_recent(self, files: list[tuple[str, str]], commands: list[Launch]) -> None:
        """Each file is a path and a note to put before its folder."""
        while (entry := self._recent.takeAt(0)) is not None:
            if (card := entry.widget()) is not None:
                card.hide()
                card.deleteLater()
        files = [each for each in files if each[0] not in EXAMPLES]
        cards = [
            self._card(
                each.identity, f"$ {each.name}", each.folder or "", partial(self.command_chosen.emit, each)
            )
            for each in commands[:_COMMANDS_SHOWN]
        ]
        for path, note in files[:_RECENT_SHOWN]:
            folder, name = os.path.split(path)
            cards.append(self._card(path, name, note or folder))
        for number, card in enumerate(cards):
            self._recent.addWidget(card, number // 2, number % 2)
        for column in range(2):
            self._recent.setColumnStretch(column, 1)
        self._recent_title.setVisible(bool(cards))

    def show_problem(self, text: str) -> None:
        self.problem.setText(shortened(text))

    def _masthead(self) -> QHBoxLayout:
        logo, words, row = label(), QWidget(), QHBoxLayout()
        logo.setPixmap(QIcon(str(RESOURCES / "icons" / "tensorstep.svg")).pixmap(64))
        stack(
            words,
            label("Tensorstep", "title"),
            label("Step through a neural network, and land on the op at fault.", "muted"),
        )
        row.addWidget(logo)
        row.addSpacing(8)
        row.addWidget(words, 1)
        return row

    def _opener(self) -> QHBoxLayout:
        self.open_button, row = QPushButton("Open…"), QHBoxLayout()
        self.open_button.setProperty("role", "primary")
        self.open_button.clicked.connect(self.browse)
        self.folder_button = QPushButton("Open folder…")
        self.folder_button.clicked.connect(self.browse_folder)
        self.command_button = QPushButton("Open command…")
        self.command_button.clicked.connect(lambda: self.command_chosen.emit(None))
        row.addWidget(self.open_button)
        row.addWidget(self.command_button)
        row.addWidget(self.folder_button)
        self.compare_button = QPushButton("Compare…")
        self.compare_button.setToolTip("Find where two models or two runs begin to differ")
        row.addWidget(self.compare_button)
        row.addStretch()
        return row

    def _card(
        self, target: str, title: str, about: str, choose: Callable[[], object] | None = None
    ) -> QPushButton:
        card = named(QPushButton(), title)
        card.setProperty("role", "card")
        card.setCursor(Qt.CursorShape.PointingHandCursor)
        lines = (ElidedLabel("heading"), ElidedLabel("muted"))
        for line, text in zip(lines, (title, about)):
            line.setText(text)
            line.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        card.setFixedHeight(stack(card, *lines, margin=10).sizeHint().height())
        card.clicked.connect(choose or partial(self.chosen.emit, target))
        self.cards[target] = card
        return card
