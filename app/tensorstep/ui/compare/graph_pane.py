"""One side's graph, under a bar with the way to its selection."""

from __future__ import annotations

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.graph.outline import Item, Outline
from tensorstep.ui.canvas.graph_view import GraphView
from tensorstep.ui.nodes.breadcrumb import Breadcrumb
from tensorstep.ui.widgets.basic import action, label, named, panel_bar, stack


class GraphPane(QWidget):
    chosen = Signal(object)
    """An Item, or None."""
    toggled = Signal(object, bool)
    """A scope, and whether the user has opened it."""
    menu_wanted = Signal(QMenu, object)
    """The window adds what can be done with the Item."""

    def __init__(self, side: str, name: str, outline: Outline, layouts: LayoutProcess) -> None:
        super().__init__()
        self.outline, self._name = outline, name
        self.expanded = outline.first_expansion()
        self.selected: Item | None = None
        self.view, self.breadcrumb = named(GraphView(layouts), f"Graph of {side}"), Breadcrumb()
        self.view.want_minimap(False)
        self.view.legend.wanted = False
        self._fit = action(self, "Fit the graph", "fit", self.view.fit)
        stack(self, panel_bar(label(f" {side} ", "heading"), self.breadcrumb, self._fit), self.view)
        self.breadcrumb.chosen.connect(self._go_up)
        self.view.clicked.connect(lambda key: self.chosen.emit(self._item(key)))
        self.view.toggled.connect(self._toggle)
        self.view.context_requested.connect(self._offer_menu)
        self.select(None)

    def select(self, item: Item | None) -> None:
        self.selected = item
        self._expand(self.expanded | {each.key for each in (item.ancestors() if item else ())})
        self.view.set_selected(item.key if item else None)
        self.breadcrumb.show_path(self._name, item)
        if item is not None:
            self.view.reveal(item.key)

    def set_open(self, scope: Item, opened: bool) -> None:
        self._expand(self.expanded | {scope.key} if opened else self.expanded - {scope.key})

    def _expand(self, keys: frozenset[str]) -> None:
        self.expanded = keys
        self.view.show_outline(self.outline, keys)

    def _item(self, key: str) -> Item | None:
        return self.outline.by_key.get(key) if key else None

    def _toggle(self, key: str) -> None:
        self._expand(self.expanded ^ {key})
        self.toggled.emit(self._item(key), key in self.expanded)

    def _go_up(self, item: Item | None) -> None:
        self.chosen.emit(item)
        if item is None:
            self.view.fit()

    def _offer_menu(self, key: str, position: QPoint) -> None:
        item, menu = self._item(key), QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if item is not None:
            self.chosen.emit(item)
            self.menu_wanted.emit(menu, item)
        menu.addAction(self._fit)
        menu.popup(position)
