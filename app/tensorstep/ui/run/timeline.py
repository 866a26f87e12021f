"""The step slider under the tabs, with the steps of hits and origins marked along it."""

from __future__ import annotations

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, QSignalBlocker, Qt
from PySide6.QtGui import QAction, QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QFrame, QHBoxLayout, QSlider, QSpinBox, QToolButton

from tensorstep.queries.hit_steps import HitSteps
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.step_navigation import StepNavigation
from tensorstep.ui.widgets.basic import label, named, restyle
from tensorstep.ui.widgets.theme import theme

_INSET = 9
_SNAP = 4


class StepSlider(QSlider):
    """A click goes straight to its step, or to a mark that it nearly met."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.hits: Sequence[int] = ()
        self.origins: Sequence[int] = ()
        self.traced: Sequence[tuple[int, int]] | None = None
        """The first and last step of each traced stretch, or None if every step was traced."""
        self.setMinimumSize(80, 28)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setToolTip(
            "Drag to go to a step. Bars mark hits, and triangles mark origins and errors.\n"
            "The line is thick where steps were traced, and dotted where they ran at full speed."
        )

    def x_of(self, step: int) -> float:
        return _INSET + (self.width() - 2 * _INSET) * step / max(self.maximum(), 1)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        x = event.position().x()
        for steps in (self.origins, self.hits, [step for span in self.traced or () for step in span]):
            if near := [step for step in steps if abs(self.x_of(step) - x) <= _SNAP]:
                self.setValue(min(near, key=lambda step: abs(self.x_of(step) - x)))
                return
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            share = (event.position().x() - _INSET) / (self.width() - 2 * _INSET)
            self.setValue(round(min(max(share, 0), 1) * self.maximum()))

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, y, here = theme.colors, self.height() / 2 + 3, self.x_of(self.value())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            if self.traced is not None:
                self._paint_traced(painter, y)
            else:
                for color, end in ((colors.border, self.width() - _INSET), (colors.accent, here)):
                    painter.setBrush(QColor(color))
                    painter.drawRoundedRect(QRectF(_INSET, y - 2, end - _INSET, 4), 2, 2)
            for x in {round(self.x_of(step)) for step in self.hits}:
                painter.fillRect(QRectF(x - 1, y - 14, 2, 7), QColor(colors.hit))
            painter.setBrush(QColor(colors.origin))
            for x in {round(self.x_of(step)) for step in self.origins}:
                painter.drawPolygon([QPointF(x - 5, y - 15), QPointF(x + 5, y - 15), QPointF(x, y - 6)])
            painter.setBrush(QColor(colors.accent if self.isEnabled() else colors.border))
            painter.setPen(QPen(QColor(colors.text if self.hasFocus() else colors.base), 1.5))
            painter.drawEllipse(QPointF(here, y), 6.5, 6.5)

    def _paint_traced(self, painter: QPainter, y: float) -> None:
        painter.setPen(QPen(QColor(theme.colors.muted), 1.5, Qt.PenStyle.DotLine))
        painter.drawLine(QPointF(_INSET, y), QPointF(self.width() - _INSET, y))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme.colors.accent))
        for first, last in self.traced or ():
            left, right = self.x_of(first), self.x_of(last)
            painter.drawRoundedRect(QRectF(left - 2, y - 3, right - left + 4, 6), 2, 2)


class Timeline(QFrame):
    def __init__(
        self,
        session_model: SessionModel,
        cursor: Cursor,
        highlights: Highlights,
        navigation: StepNavigation,
        actions: Sequence[QAction],
    ) -> None:
        """`actions` go back, forward and to the latest step."""
        super().__init__()
        self.setObjectName("Timeline")
        self._session_model, self._cursor = session_model, cursor
        self._highlights, self._navigation = highlights, navigation
        self._hit_steps = HitSteps()
        self.slider = named(StepSlider(), "Step shown")
        self.number = named(QSpinBox(), "Number of the step shown")
        self.number.setKeyboardTracking(False)
        self.number.setMinimumWidth(64)
        self._last = label(role="muted")
        back, forward, latest = buttons = [named(QToolButton(), each.iconText()) for each in actions]
        for button, action in zip(buttons, actions):
            button.setDefaultAction(action)
        back.setArrowType(Qt.ArrowType.LeftArrow)
        forward.setArrowType(Qt.ArrowType.RightArrow)
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 2, 6, 2)
        row.setSpacing(4)
        for part in (label("Step ", "muted"), self.number, self._last, back, forward, self.slider, latest):
            row.addWidget(part, part is self.slider)
        for field in (self.slider, self.number):
            field.valueChanged.connect(navigation.to_step)
        for signal in (session_model.status_changed, navigation.moved):
            signal.connect(self._show)
        for signal in (session_model.session_changed, session_model.watchpoints_changed):
            signal.connect(self._read_hits_afresh)
        session_model.hits_changed.connect(self._read_hits)
        highlights.findings_read.connect(self._mark_origins)

    def _show(self) -> None:
        status, step, last = self._session_model.status, self._cursor.step, self._navigation.last_step
        for field in (self.slider, self.number):
            with QSignalBlocker(field):
                # Setting either rewrites a number that is half typed.
                if field.maximum() != last and not (status.busy and self.number.hasFocus()):
                    field.setMaximum(last)
                if field.value() != step:
                    field.setMaximum(last)
                    field.setValue(step)
            field.setEnabled(bool(status.begun or last))
        session = self._session_model.session
        traced = session.info.traced_spans(last) if session is not None and session.info.untraced else None
        if traced != self.slider.traced:
            self.slider.traced = traced
            self.slider.update()
        self.slider.setPageStep(max(last // 10, 1))
        self._last.setText(f"of {last:,} " if status.begun or last else "")
        if self.property("past") != self._navigation.in_past:
            restyle(self, "past", self._navigation.in_past)

    def _read_hits_afresh(self) -> None:
        self._hit_steps = HitSteps()
        self._mark_hits([], False)
        self._read_hits()

    def _read_hits(self) -> None:
        steps = self._hit_steps
        self._session_model.read(
            "hit steps", lambda session: steps.read(session.recording), lambda read: self._mark_hits(*read)
        )

    def _mark_hits(self, steps: list[int], more: bool) -> None:
        self.slider.hits = steps
        self.slider.update()
        if more:
            self._read_hits()

    def _mark_origins(self) -> None:
        findings = self._highlights.findings
        self.slider.origins = [max(each.step, 0) for each in findings if each.kind.is_fault]
        self.slider.update()
