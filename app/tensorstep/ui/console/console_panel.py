"""The Console panel: run Python in the chosen frame of the paused script."""

from __future__ import annotations

import html
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, QUrl
from PySide6.QtWidgets import QComboBox, QPushButton, QTextBrowser, QWidget

from tensorstep.ui.console.prompt import Prompt
from tensorstep.ui.state.paused_frames import PausedFrames
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import Rule, code_font, named, row_of, stack
from tensorstep.ui.widgets.theme import theme
from tensorstep.ui.worker import Worker

_ENTRIES_KEPT = 300


class ConsolePanel(QWidget):
    """Evaluations have a worker of their own, so that a long one holds up no other panel's turn."""

    def __init__(self, session_model: SessionModel, frames: PausedFrames) -> None:
        super().__init__()
        self._session_model, self._frames = session_model, frames
        self.worker = Worker("console", self)
        self._entries: list[tuple[str, str, int | None]] = []
        """Each a tone, a text, and the number of the tensor that it links to."""
        self._sources: dict[int, str] = {}
        self._waiting = self._count = 0
        self.log = named(QTextBrowser(openLinks=False), "Console")
        self.log.setFont(code_font(self.log))
        self.prompt, self.frame = Prompt(), named(QComboBox(), "Frame")
        self.frame.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.frame.setMinimumContentsLength(11)
        self.stop = QPushButton("Interrupt")
        self.stop.setProperty("role", "chip")
        entry = row_of(self.prompt, self.stop, self.frame, margins=(0, 0, 4, 0))
        stack(self, self.log, Rule(), entry).setStretch(0, 1)
        self.setFocusProxy(self.prompt)
        self.prompt.entered.connect(self._evaluate)
        self.prompt.completion_wanted.connect(self._complete)
        for signal in (self.prompt.interrupted, self.stop.clicked):
            signal.connect(self._interrupt)
        self.frame.activated.connect(frames.choose)
        self.log.anchorClicked.connect(self._open)
        frames.changed.connect(self._show_state)
        frames.noted.connect(self._note)
        theme.changed.connect(self._write)
        self._show_state()

    def _show_state(self) -> None:
        frames = self._frames.frames
        with QSignalBlocker(self.frame):
            self.frame.clear()
            self.frame.addItems([f"{each.function}:{each.line}" for each in frames])
            self.frame.setCurrentIndex(self._frames.chosen)
        self.frame.setVisible(bool(frames))
        self.stop.setVisible(bool(self._waiting))
        self.prompt.setPlaceholderText(
            "Python in the paused frame" if frames else "Pause the script to run Python here"
        )

    def _note(self, text: str) -> None:
        if text and ("muted", text, None) not in self._entries[-1:]:
            self._add("muted", text)

    def _evaluate(self, source: str) -> None:
        session, frame = self._session_model.session, self._frames.chosen
        self._add("accent", ">>> " + source.replace("\n", "\n... "))
        if session is not None:
            self._waiting, self._count = self._waiting + 1, self._count + 1
            self.worker.submit(
                f"evaluation {self._count}",
                partial(session.ask_console, "evaluate", source=source, frame=frame),
                partial(self._answered, source),
                lambda problem: self._answered(source, {"text": "", "error": problem, "tensor": None}),
            )
            self._show_state()

    def _answered(self, source: str, answer: dict[str, Any]) -> None:
        self._waiting -= 1
        for tone, text in (("text", answer["text"]), ("origin", answer["error"])):
            if text:
                self._add(tone, text)
        if tensor := answer["tensor"]:
            self._sources[tensor["result"]] = source
            self._add("origin" if tensor["is_bad"] else "accent", tensor["text"], tensor["result"])
        self._frames.changed.emit()

    def _interrupt(self) -> None:
        if self._session_model.session is not None:
            self._session_model.session.interrupt_console()

    def _complete(self, word: str) -> None:
        if self._frames.frames:
            self._frames.ask(
                "completion", "complete", lambda answer: self.prompt.offer(word, answer["matches"]), text=word
            )

    def _open(self, link: QUrl) -> None:
        result = int(link.fragment())
        self._frames.open_tensor(self._sources[result], result=result)

    def _add(self, tone: str, text: str, result: int | None = None) -> None:
        self._entries = [*self._entries[-_ENTRIES_KEPT:], (tone, text, result)]
        self._write()

    def _write(self) -> None:
        def paragraph(tone: str, text: str, result: int | None) -> str:
            colour, words = f"color:{getattr(theme.colors, tone)}", html.escape(text)
            words = words if result is None else f"<a href='#{result}' style='{colour}'>{words}</a>"
            return f"<div style='white-space:pre-wrap;{colour}'>{words}</div>"

        self.log.setHtml("".join(paragraph(*each) for each in self._entries))
        self.log.moveCursor(self.log.textCursor().MoveOperation.End)
