"""A viewer on a real target, and a model whose weights are of every kind."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication, QWidget

from idle import is_idle
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.tensor.panel import TensorPanel
from tensorstep.wire.launch import Launch


class Viewer:
    def __init__(self, qtbot):
        self.qtbot, self.window = qtbot, QWidget()
        self.session_model = SessionModel(self.window)
        self.shared_cursor = Cursor(self.session_model)
        self.panel = TensorPanel(self.session_model, self.shared_cursor)
        self.pages, self.grid = self.panel.pages, self.panel.pages.grid
        self.panel.setParent(self.window)
        for each in (self.window, self.panel):
            each.resize(750, 450)
        self.window.show()

    @property
    def session(self):
        return self.session_model.session

    def settle(self):
        session_model = self.session_model
        self.qtbot.waitUntil(
            lambda: (
                session_model.status is self.session.status
                and not session_model.status.busy
                and is_idle(session_model)
            ),
            timeout=30_000,
        )

    def open(self, target, **options):
        self.session_model.open(Launch(target=str(target), **options))
        self.settle()

    def run(self, **order):
        self.session.run(**order)
        self.settle()

    def node(self, name):
        return next(node.id for node in self.session.program.nodes if node.name == name)

    def select(self, name):
        self.shared_cursor.select_node(self.node(name))
        self.settle()

    def click(self, widget, point=None, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, modifier, point or widget.rect().center())
        self.settle()

    def press(self, widget, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.keyClick(widget, key, modifier)
        self.settle()

    def turn_to(self, page):
        self.click(self.pages.tabs, self.pages.tabs.tabRect(page).center())
        self.panel.grab()

    def type_slice(self, text):
        field = self.pages.slice_bar.field
        field.selectAll()
        self.qtbot.keyClicks(field, text)
        self.press(field, Qt.Key.Key_Return)

    def cell(self, row, column):
        return [line.text for line in self.grid.grid_data.cell(self.grid.values_at(row, column), column)]


@pytest.fixture
def viewer(qtbot):
    made = Viewer(qtbot)
    yield made
    made.session_model.shutdown()
    made.window.close()
    made.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture(scope="session")
def weights():
    random = np.random.default_rng(0)
    cube, wide = random.normal(size=(2, 3, 90, 40)), random.normal(size=(900, 1100))
    cube[1, 2, 80, 35], cube[1, 0, 3, 3], wide[701, 1003] = np.nan, np.inf, np.nan
    return {
        "cube": cube.astype(np.float32),
        "wide": wide.astype(np.float32),
        "bfloat16": np.array([1.5, -2], ml_dtypes.bfloat16),
        "float8": np.array([0.5, 2], ml_dtypes.float8_e4m3fn),
        "int4": np.array([-8, 7], ml_dtypes.int4),
        "int64": np.array([2**62 + 1, -3]),
        "huge": np.array([1.7e308, -1.7e308]),
        "bool": np.array([True, False]),
        "complex": np.array([1 - 2j, 3j], np.complex64),
        "text": np.array([["=1+1", 'a,"b"'], ["<b>é</b>", "-2"]], object),
        "scalar": np.array(2.5, np.float16),
        "empty": np.zeros((0, 3), np.float32),
    }


@pytest.fixture
def zoo(viewer, weights, tmp_path):
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}_out"], f"use_{name}") for name in weights],
        "zoo",
        [],
        [helper.make_empty_tensor_value_info(f"{name}_out") for name in weights],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    onnx.save(helper.make_model(graph), tmp_path / "zoo.onnx")
    viewer.open(tmp_path / "zoo.onnx")
    return viewer
