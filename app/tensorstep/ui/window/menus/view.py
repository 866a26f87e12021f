"""The View menu."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QTabWidget

from tensorstep.graph.model import MAX_NODES
from tensorstep.graph.trace import Towards
from tensorstep.queries.node_measures import MEASURES
from tensorstep.ui.canvas.zoom_view import ZoomView
from tensorstep.ui.nodes.graph_bar import COLOUR_MENU, SCOPES_MENU
from tensorstep.ui.nodes.graph_panel import GraphPanel
from tensorstep.ui.state.context import Context
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.settings import Settings
from tensorstep.ui.widgets.actions import Entry
from tensorstep.ui.widgets.theme import theme
from tensorstep.ui.window.full_screen import FullScreen

_DEPTHS = range(1, 6)


def entries(
    context: Context,
    graph: GraphPanel,
    tabs: QTabWidget,
    full_screen: FullScreen,
    focus_search: Callable[[], object],
    reset_layout: Callable[[], object],
) -> list[Entry]:
    return [
        *_moving(context, graph, focus_search),
        *_tracing(context, graph, tabs),
        *_scopes(context.cursor, graph),
        *_colours(context),
        *_looks(graph),
        *_zooming(context, graph, tabs, full_screen),
        Entry(
            "maximise",
            "Maximise t&his panel",
            full_screen.toggle_panel,
            lambda: context.session_model.session,
            "Ctrl+M",
        ),
        *(_theme(context.settings, mode) for mode in ("system", "light", "dark")),
        Entry("reset layout", "Reset la&yout", reset_layout),
    ]


def _theme(settings: Settings, mode: str) -> Entry:
    def choose() -> None:
        settings.set("theme", mode)
        theme.apply(mode)

    return Entry(
        f"theme {mode}",
        f"&{mode.capitalize()}",
        choose,
        submenu="&Theme",
        checked=lambda: settings.theme == mode,
    )


def _moving(context: Context, graph: GraphPanel, focus_search: Callable[[], object]) -> list[Entry]:
    cursor, search, back_forward = context.cursor, context.highlights.search, graph.back_forward

    def drawn() -> bool:
        return cursor.outline is not None

    return [
        Entry("search", "&Search nodes", focus_search, drawn, "Ctrl+F", "search"),
        Entry("next match", "Ne&xt match", lambda: search.move(1), lambda: search.matches, "F3", "down"),
        Entry("previous match", "Pre&vious match", lambda: search.move(-1), lambda: search.matches, "Shift+F3", "up"),
        Entry("back", "&Back", back_forward.back,
              lambda: drawn() and back_forward.behind, "Alt+Left", "back", starts_group=True),
        Entry("forward", "For&ward", back_forward.forward, lambda: drawn() and back_forward.ahead, "Alt+Right", "forward"),
        Entry("previous node", "&Previous node", lambda: cursor.walk(-1), drawn, "Alt+Up", "up"),
        Entry("next node", "&Next node", lambda: cursor.walk(1), drawn, "Alt+Down", "down"),
    ]  # fmt: skip


def _tracing(context: Context, graph: GraphPanel, tabs: QTabWidget) -> list[Entry]:
    def trace(towards: Towards, text: str, shortcut: str) -> Entry:
        def run() -> None:
            tabs.setCurrentWidget(graph)
            context.highlights.trace_selection(towards)

        return Entry(f"trace {towards}", text, run, lambda: context.cursor.selected, shortcut,
                     f"trace-{towards}", starts_group=towards == "inputs")  # fmt: skip

    return [
        trace("inputs", "Trace &inputs", "Ctrl+Shift+I"),
        trace("outputs", "Trace o&utputs", "Ctrl+Shift+O"),
        Entry(
            "clear trace",
            "Cl&ear trace",
            context.highlights.clear_trace,
            lambda: context.highlights.tracing,
            "Esc",
        ),
    ]


def _scopes(cursor: Cursor, graph: GraphPanel) -> list[Entry]:
    def to_depth(name: str, text: str, depth: int, shortcut: str) -> Entry:
        return Entry(name, text, lambda: graph.expand_to(depth), lambda: cursor.outline, shortcut,
                     submenu=SCOPES_MENU)  # fmt: skip

    def inside(name: str, text: str, opened: bool, shortcut: str) -> Entry:
        return Entry(name, text, lambda: cursor.expand_inside(opened),
                     lambda: cursor.selected and cursor.selected.children, shortcut, submenu=SCOPES_MENU,
                     starts_group=opened)  # fmt: skip

    return [
        to_depth("collapse all", "&Collapse all", 0, "Ctrl+Shift+C"),
        *(to_depth(f"depth {depth}", f"To depth &{depth}", depth, f"Ctrl+{depth}") for depth in _DEPTHS),
        to_depth("expand all", "&Expand all", MAX_NODES, "Ctrl+Shift+X"),
        inside("expand inside", "Expand all &inside", True, "Ctrl+Shift+Down"),
        inside("collapse inside", "Collapse all i&nside", False, "Ctrl+Shift+Up"),
    ]


def _colours(context: Context) -> list[Entry]:
    values = context.highlights.values

    def colour(number: int, measure: str, text: str) -> Entry:
        return Entry(f"colour {measure or 'kind'}", f"&{text}", lambda: values.colour_by(measure),
                     lambda: context.session_model.session, f"Alt+{number}",
                     checked=lambda: values.measure == measure, submenu=COLOUR_MENU, starts_group=number == 1)  # fmt: skip

    texts = {"": "Kind of op"} | {name: measure.title for name, measure in MEASURES.items()}
    return [colour(number, *each) for number, each in enumerate(texts.items())]


def _looks(graph: GraphPanel) -> list[Entry]:
    def switch(name: str, text: str, shortcut: str, field: str, off: Any, on: Any) -> Entry:
        def is_on() -> bool:
            return getattr(graph.view.look, field) == on

        return Entry(name, text, lambda: graph.set_look(graph.view.look._replace(**{field: off if is_on() else on})),
                     shortcut=shortcut, icon=name.replace(" ", "-"), checked=is_on,
                     starts_group=field == "style")  # fmt: skip

    return [
        switch("ports", "Po&rts style", "Ctrl+Shift+P", "style", "compact", "ports"),
        switch("full view", "Full view, with plumbin&g", "Ctrl+Shift+A", "full", False, True),
        switch("left to right", "&Left to right", "Ctrl+Shift+L", "direction", "down", "right"),
        Entry("minimap", "&Minimap", graph.toggle_minimap, shortcut="Ctrl+Shift+M",
              checked=lambda: graph.view.minimap.wanted),
    ]  # fmt: skip


def _zooming(context: Context, graph: GraphPanel, tabs: QTabWidget, full_screen: FullScreen) -> list[Entry]:
    def canvas() -> ZoomView:
        return tabs.currentWidget().findChild(ZoomView) or graph.view

    def opened() -> bool:
        return context.session_model.session is not None

    return [
        Entry("zoom in", "&Zoom in", lambda: canvas().zoom_in(), opened, "Ctrl++", "zoom-in", starts_group=True),
        Entry("zoom out", "Zoom out", lambda: canvas().zoom_out(), opened, "Ctrl+-", "zoom-out"),
        Entry("fit", "&Fit to window", lambda: canvas().fit(), opened, "Ctrl+0", "fit"),
        Entry("full screen", "Full screen", full_screen.toggle, opened, "Ctrl+Shift+F", "full-screen",
              checked=lambda: full_screen.on),
    ]  # fmt: skip
