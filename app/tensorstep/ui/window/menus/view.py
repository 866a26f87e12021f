"""The View menu."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensorstep.graph.model import MAX_NODES
from tensorstep.graph.trace import Towards
from tensorstep.queries.node_measures import MEASURES
from tensorstep.ui.canvas.zoom_view import ZoomView
from tensorstep.ui.window.menus.entry import Entry

if TYPE_CHECKING:
    from tensorstep.ui.window.main_window import MainWindow

SCOPES_MENU, COLOUR_MENU = "Expand and c&ollapse", "&Colour by"
_DEPTHS = range(1, 6)


def entries(window: MainWindow) -> list[Entry]:
    def theme(mode: str) -> Entry:
        return Entry(f"theme {mode}", f"&{mode.capitalize()}", lambda: window.set_theme(mode), submenu="&Theme",
                     checked=lambda: window.settings.theme == mode)  # fmt: skip

    return [
        *_moving(window),
        *_tracing(window),
        *_scopes(window),
        *_colours(window),
        *_looks(window),
        *_zooming(window),
        *map(theme, ("system", "light", "dark")),
        Entry("reset layout", "Reset la&yout", lambda: window.docks.reset()),
    ]


def _moving(window: MainWindow) -> list[Entry]:
    cursor, search, back_forward = window.shared_cursor, window.highlights.search, window.graph.back_forward

    def drawn() -> bool:
        return cursor.outline is not None

    return [
        Entry("search", "&Search nodes", window.focus_search, drawn, "Ctrl+F", "search"),
        Entry("next match", "Ne&xt match", lambda: search.move(1), lambda: search.matches, "F3", "down"),
        Entry("previous match", "Pre&vious match", lambda: search.move(-1), lambda: search.matches, "Shift+F3", "up"),
        Entry("back", "&Back", back_forward.back,
              lambda: drawn() and back_forward.behind, "Alt+Left", "back", starts_group=True),
        Entry("forward", "For&ward", back_forward.forward, lambda: drawn() and back_forward.ahead, "Alt+Right", "forward"),
        Entry("previous node", "&Previous node", lambda: cursor.walk(-1), drawn, "Alt+Up", "up"),
        Entry("next node", "&Next node", lambda: cursor.walk(1), drawn, "Alt+Down", "down"),
    ]  # fmt: skip


def _tracing(window: MainWindow) -> list[Entry]:
    def trace(towards: Towards, text: str, shortcut: str) -> Entry:
        def run() -> None:
            window.tabs.setCurrentWidget(window.graph)
            window.highlights.trace_selection(towards)

        return Entry(f"trace {towards}", text, run, lambda: window.shared_cursor.selected, shortcut,
                     f"trace-{towards}", starts_group=towards == "inputs")  # fmt: skip

    return [
        trace("inputs", "Trace &inputs", "Ctrl+Shift+I"),
        trace("outputs", "Trace o&utputs", "Ctrl+Shift+O"),
        Entry(
            "clear trace",
            "Cl&ear trace",
            window.highlights.clear_trace,
            lambda: window.highlights.tracing,
            "Esc",
        ),
    ]


def _scopes(window: MainWindow) -> list[Entry]:
    cursor = window.shared_cursor

    def to_depth(name: str, text: str, depth: int, shortcut: str) -> Entry:
        return Entry(name, text, lambda: window.graph.expand_to(depth), lambda: cursor.outline, shortcut,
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


def _colours(window: MainWindow) -> list[Entry]:
    values = window.highlights.values

    def colour(number: int, measure: str, text: str) -> Entry:
        return Entry(f"colour {measure or 'kind'}", f"&{text}", lambda: values.colour_by(measure),
                     lambda: window.session_model.session, f"Alt+{number}",
                     checked=lambda: values.measure == measure, submenu=COLOUR_MENU, starts_group=number == 1)  # fmt: skip

    texts = {"": "Kind of op"} | {name: measure.title for name, measure in MEASURES.items()}
    return [colour(number, *each) for number, each in enumerate(texts.items())]


def _looks(window: MainWindow) -> list[Entry]:
    graph = window.graph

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


def _zooming(window: MainWindow) -> list[Entry]:
    def canvas() -> ZoomView:
        return window.tabs.currentWidget().findChild(ZoomView) or window.graph.view

    def opened() -> bool:
        return window.session_model.session is not None

    return [
        Entry("zoom in", "&Zoom in", lambda: canvas().zoom_in(), opened, "Ctrl++", "zoom-in", starts_group=True),
        Entry("zoom out", "Zoom out", lambda: canvas().zoom_out(), opened, "Ctrl+-", "zoom-out"),
        Entry("fit", "&Fit to window", lambda: canvas().fit(), opened, "Ctrl+0", "fit"),
        Entry("full screen", "Full screen", window.full_screen.toggle, opened, "Ctrl+Shift+F", "full-screen",
              checked=lambda: window.full_screen.on),
    ]  # fmt: skip
