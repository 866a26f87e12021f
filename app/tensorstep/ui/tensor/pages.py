"""The viewer's tabs, with the slice bar above them and a line of tools below."""

from __future__ import annotations

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QComboBox,
    QSpinBox,
    QStackedWidget,
    QTabBar,
    QToolButton,
    QWidget,
)

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port, shape_text
from tensorstep.session.tensor_export import exact_text
from tensorstep.ui.tensor.grid import Grid
from tensorstep.ui.tensor.grid_data import ChannelData, ValueData, value_text
from tensorstep.ui.tensor.heat_map import HeatMap
from tensorstep.ui.tensor.histogram import Histogram
from tensorstep.ui.tensor.selection import ShownTensor
from tensorstep.ui.tensor.slice_bar import SliceBar
from tensorstep.ui.tensor.source import Fetcher
from tensorstep.ui.widgets.basic import ElidedLabel, Rule, label, named, row_of, stack
from tensorstep.watch.slices import Plane, parse

VALUES, HEAT_MAP, HISTOGRAM, CHANNELS, NEIGHBOURS = range(5)
_TITLES = ("Values", "Heat map", "Histogram", "Channels", "Neighbours")
_FINDS = {
    "nan": ("NaN", "the first NaN"),
    "inf": ("Inf", "the first Inf"),
    "max": ("Max", "the largest finite value"),
    "min": ("Min", "the smallest finite value"),
}


class Pages(QWidget):
    def __init__(
        self, fetcher: Fetcher, neighbours: QWidget | None = None, readout: ElidedLabel | None = None
    ) -> None:
        """A `readout` from elsewhere takes the place of the one among the tools."""
        super().__init__()
        own_readout = ElidedLabel()
        self.readout = named(readout or own_readout, "Value under the cursor")
        self._fetcher = fetcher
        self._tensor: ShownTensor | None = None
        self.plane = Plane(())
        self._slices: dict[Port, tuple[tuple[int, ...], Plane, str]] = {}
        self._axes: dict[Port, int] = {}
        self.tabs = named(QTabBar(expanding=False), "Views of the tensor")
        self.slice_bar = SliceBar()
        self.grid, self.channels = Grid(fetcher, "Tensor values"), Grid(fetcher, "Statistics per channel")
        self.heat_map, self.histogram = HeatMap(fetcher), Histogram(fetcher)
        self._pages = QStackedWidget()
        for title, page in zip(
            _TITLES, filter(None, (self.grid, self.heat_map, self.histogram, self.channels, neighbours))
        ):
            self.tabs.addTab(title)
            self._pages.addWidget(page)
        layout = stack(
            self, self.tabs, Rule(), self.slice_bar, self._pages, Rule(), self._make_tools(own_readout)
        )
        layout.setStretchFactor(self._pages, 1)
        self.tabs.currentChanged.connect(self._turn)
        self.slice_bar.chosen.connect(self._set_plane)
        self.grid.current_changed.connect(self._describe_cell)
        self.heat_map.picked.connect(self.reveal)
        for chart in (self.heat_map, self.histogram):
            chart.pointed.connect(self.readout.setText)
        self._turn()

    def _make_tools(self, readout: ElidedLabel) -> QWidget:
        self.go_to_buttons: dict[str, QToolButton] = {}
        for what, (text, meaning) in _FINDS.items():
            self.go_to_buttons[what] = named(QToolButton(), f"Go to {meaning}")
            self.go_to_buttons[what].setText(text)
            self.go_to_buttons[what].setToolTip(f"Go to {meaning}")
            self.go_to_buttons[what].setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self.go_to_buttons[what].clicked.connect(partial(self._find, what))
        self.axis = named(QComboBox(), "Dimension of the channels")
        self.axis.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.axis.currentIndexChanged.connect(self._choose_axis)
        self.logarithmic = named(QToolButton(), "Logarithmic counts")
        self.logarithmic.setText("Log scale")
        self.logarithmic.setCheckable(True)
        self.logarithmic.toggled.connect(self.histogram.set_logarithmic)
        self.digits = named(QSpinBox(minimum=1, maximum=17, value=4), "Significant digits")
        self.digits.valueChanged.connect(self._set_digits)
        gap = (10, 0, 0, 0)
        self._tools = {
            row_of(label("Go to", "muted"), *self.go_to_buttons.values()): (VALUES, HEAT_MAP),
            row_of(label("Along", "muted"), self.axis): (CHANNELS,),
            row_of(self.logarithmic): (HISTOGRAM,),
            row_of(label("Digits", "muted"), self.digits, margins=gap): (VALUES, CHANNELS),
        }
        tools = row_of(readout, *self._tools, margins=(10, 2, 8, 2))
        tools.setMinimumHeight(self.digits.sizeHint().height() + 8)
        return tools

    def show_tensor(self, tensor: ShownTensor | None) -> None:
        self._tensor = tensor
        self._fetcher.target_worker.cancel("tensor-find")
        usable = tensor is not None and not tensor.missing
        for part in (self.slice_bar, *self._tools):
            part.setEnabled(usable)
        if tensor is None or tensor.missing or tensor.shape is None or tensor.stats is None:
            notice = tensor.missing if tensor else ""
            for grid in (self.grid, self.channels):
                grid.set_data(None, notice)
            for chart in (self.heat_map, self.histogram):
                chart.ask(None, notice)
            self._turn()
            return
        stats = tensor.comparison.difference if tensor.comparison else tensor.stats
        finite = tensor.numeric and stats.size > stats.nan + stats.inf
        for what, there in (("nan", stats.nan), ("inf", stats.inf), ("max", finite), ("min", finite)):
            self.go_to_buttons[what].setEnabled(bool(there))
        with QSignalBlocker(self.axis):
            self.axis.clear()
            self.axis.addItems([f"d{axis} ({size:,})" for axis, size in enumerate(tensor.shape)])
            usual = min(1, len(tensor.shape) - 1)
            self.axis.setCurrentIndex(min(self._axes.get(tensor.place.port, usual), len(tensor.shape) - 1))
        self._set_plane(self._recall(tensor.place.port, tensor.shape))
        self._show_channels()
        self.histogram.show_tensor(tensor)
        self._turn()

    def reveal(self, position: tuple[int, ...]) -> None:
        """Show the cell with this index, in another slice if need be."""
        if self._tensor is not None and self._tensor.shape is not None:
            plane, row, column = self.plane.reveal(position, self._tensor.shape)
            if plane != self.plane:
                self._set_plane(plane)
            self.tabs.setCurrentIndex(VALUES)
            self.grid.go_to(row, column, centre=True)
            self.grid.setFocus()

    def copy(self) -> None:
        (self.channels if self.tabs.currentIndex() == CHANNELS else self.grid).copy()

    def forget_slices(self) -> None:
        self._slices.clear()
        self._axes.clear()

    def _recall(self, port: Port, shape: tuple[int, ...]) -> Plane:
        """The slice last chosen for this tensor, read again if the shape has changed, as a batch's may."""
        before, plane, text = self._slices.get(port, (None, None, ""))
        if before == shape and plane is not None:
            return plane
        try:
            return Plane.of(parse(text, shape))
        except TensorstepError:
            return Plane.of(parse("", shape))

    def _set_plane(self, plane: Plane) -> None:
        tensor = self._tensor
        if tensor is not None and tensor.shape is not None:
            self.plane = plane
            self.slice_bar.show_plane(plane, tensor.shape)
            self._slices[tensor.place.port] = tensor.shape, plane, self.slice_bar.field.text()
            self._show_values()
            self.heat_map.show_plane(tensor, plane)

    def _show_values(self) -> None:
        tensor, plane = self._tensor, self.plane
        if tensor is None or tensor.shape is None:
            return
        if 0 in tensor.shape:
            self.grid.set_data(None, f"This tensor is empty: its shape is {shape_text(tensor.shape)}.")
        elif not (plane.rows and plane.columns):
            self.grid.set_data(None, "This slice holds no values. Widen it.")
        else:
            self.grid.set_data(ValueData(tensor, plane, self.digits.value()))

    def _show_channels(self) -> None:
        tensor = self._tensor
        if tensor is None:
            return
        if not tensor.numeric:
            self.channels.set_data(None, "This tensor holds text, which has no statistics. See Values.")
        elif not tensor.shape or 0 in tensor.shape:
            self.channels.set_data(None, "A scalar or an empty tensor has no channels.")
        else:
            self.channels.set_data(ChannelData(tensor, self.axis.currentIndex(), self.digits.value()))

    def _choose_axis(self, axis: int) -> None:
        if self._tensor is not None:
            self._axes[self._tensor.place.port] = axis
            self._show_channels()

    def _set_digits(self, digits: int) -> None:
        for grid in (self.grid, self.channels):
            if isinstance(grid.grid_data, (ValueData, ChannelData)):
                grid.grid_data.digits = digits
                grid.refresh()

    def _turn(self) -> None:
        page, tensor = self.tabs.currentIndex(), self._tensor
        self._pages.setCurrentIndex(page)
        sliceable = tensor is not None and bool(tensor.shape) and not tensor.missing
        self.slice_bar.setVisible(page in (VALUES, HEAT_MAP) and sliceable)
        for tool, pages in self._tools.items():
            tool.setVisible(page in pages)
        of = "differences" if tensor is not None and tensor.comparison else "values"
        hints = {
            HEAT_MAP: f"The slice's {of}. Click to go to a cell.",
            HISTOGRAM: f"The whole tensor's {of}.",
            CHANNELS: f"The whole tensor's {of}, a row for each channel.",
            NEIGHBOURS: "Click a tensor to go to it.",
        }
        self.readout.setText(
            hints.get(page, "") if page == NEIGHBOURS or (tensor and not tensor.missing) else ""
        )
        self._describe_cell()

    def _describe_cell(self) -> None:
        if self.tabs.currentIndex() != VALUES:
            return
        values, text = self.grid.values_at(*self.grid.current), ""
        if values is not None:
            # A difference is worked out in float64, with more digits than its operands have.
            said = [*map(exact_text, values[:2]), *(value_text(change, 8) for change in values[2:])]
            value = said[0] if len(said) == 1 else "{} → {}, Δ {}".format(*said)
            text = f"{list(self.plane.position(*self.grid.current))} = {value}"
        self.readout.setText(text)
        self.grid.setAccessibleDescription(self.readout.text())

    def _find(self, what: str, _: bool = False) -> None:
        tensor = self._tensor

        def arrive(position: list[int] | None) -> None:
            if position is None:
                self._fetcher.message.emit("This tensor has no such value.")
            else:
                self.reveal(tuple(position))

        if tensor is not None:
            self._fetcher.pull("tensor-find", lambda s: tensor.ask(s, "find", what=what)[0]["index"], arrive)
