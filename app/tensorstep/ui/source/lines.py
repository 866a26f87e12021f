"""What the user does with the lines in view: breakpoints, hovering a name, and going to a line's nodes."""

from __future__ import annotations

from typing import Any

from PySide6.QtCore import QObject, QPoint, Signal
from PySide6.QtWidgets import QToolTip

from tensorstep.errors import TensorstepError
from tensorstep.queries.line_values import LineValue, line_values
from tensorstep.session.breakpoints import checked_condition
from tensorstep.ui.source.code import Code
from tensorstep.ui.state.context import Context
from tensorstep.ui.widgets.basic import ask_for_text, tooltip


class LineCommands(QObject):
    file_changed = Signal()

    def __init__(self, code: Code, context: Context) -> None:
        super().__init__(code)
        self._code, self._context, self._breakpoints = code, context, context.breakpoints
        self._file = ""
        self._values: dict[int, LineValue] = {}
        code.gutter_clicked.connect(
            lambda line, is_right: (self.edit_condition if is_right else self.toggle)(line)
        )
        code.line_clicked.connect(self._select_nodes)
        code.hovered.connect(self._describe)
        context.breakpoints.changed.connect(self._annotate)
        for signal in (context.cursor.step_changed, context.session_model.stopped):
            signal.connect(self._read_values)

    @property
    def can_break(self) -> bool:
        return bool(self._file) and self._breakpoints.available

    def show_file(self, file: str) -> None:
        if file != self._file:
            self._file, self._values = file, {}
            self._annotate()
            self._read_values()
            self.file_changed.emit()

    def toggle(self, line: int | None = None) -> None:
        if self.can_break:
            self._breakpoints.toggle(self._file, line or self._code.current_line)

    def edit_condition(self, line: int | None = None) -> None:
        file, number = self._file, line or self._code.current_line

        def store(text: str) -> None:
            try:
                self._breakpoints.set(file, number, checked_condition(text))
            except TensorstepError as error:
                self._context.session_model.problem.emit(str(error))

        if self.can_break:
            question = f"Pause before line {number} only if this is true, such as loss > 10:"
            ask_for_text(
                self._code,
                "Breakpoint",
                question,
                self._breakpoints.conditions.get((file, number), ""),
                store,
            )

    def _read_values(self) -> None:
        file, step, session_model = self._file, self._context.cursor.step, self._context.session_model
        if file and not (session_model.status.busy and step >= session_model.status.step):
            session_model.read(
                "line values", lambda session: line_values(session.recording, file, step), self._take
            )

    def _take(self, values: dict[int, LineValue]) -> None:
        self._values = values
        self._annotate()

    def _annotate(self) -> None:
        self._code.annotate(self._breakpoints.in_file(self._file), self._values)

    def _select_nodes(self, line: int) -> None:
        """Each further click goes one op back."""
        cursor, session = self._context.cursor, self._context.session_model.session
        if session is None or line not in self._values:
            return
        nodes = self._values[line].nodes
        is_among = cursor.node is not None and cursor.node.id in nodes
        node = session.program.nodes[
            nodes[nodes.index(cursor.node.id) - 1 if cursor.node and is_among else -1]
        ]
        cursor.select_node(node.id)
        self._context.highlights.light_up(frozenset(nodes))
        cursor.line_requested.emit(
            next(each for each in node.stack if (each.file, each.line) == (self._file, line))
        )

    def _describe(self, name: str, line: int, where: QPoint) -> None:
        condition, value = self._breakpoints.conditions.get((self._file, line)), self._values.get(line)
        about_line = [f"Pauses if {condition}"] * bool(condition) + [
            f"This line made {value.text}" for value in [value] if value and value.text
        ]

        def show(answer: dict[str, Any]) -> None:
            QToolTip.showText(
                where, tooltip("\n".join([f"{name}: {answer['text']}"] if answer else about_line)), self._code
            )

        if name and self._context.frames.frames:
            self._context.frames.ask("hover", "hover", show, text=name)
        else:
            show({})
