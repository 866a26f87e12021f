"""Looking at one tensor: slices, finding, pictures, copying and saving."""

import csv

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog

from tensorstep.errors import TensorstepError
from tensorstep.session import tensor_export
from tensorstep.ui.tensor.grid_data import Line
from tensorstep.ui.tensor.pages import CHANNELS, HEAT_MAP, HISTOGRAM, NEIGHBOURS, VALUES
from tensorstep.wire.events import INITIAL_STEP, Place

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def test_slices_steppers_and_precision(zoo, weights):
    cube, bar = weights["cube"], zoo.pages.slice_bar
    zoo.select("cube")
    assert (bar.field.text(), zoo.cell(2, 3)) == ("[0, 0, :, :]", [f"{cube[0, 0, 2, 3]:.4g}"])
    zoo.type_slice("[-1, ..., ::-2, 5]")
    assert zoo.grid.values_at(1, 2) == [cube[-1, ..., ::-2, 5][1, 2]]
    zoo.type_slice("[7]")
    assert bar.remark.isVisible() and "outside dimension 0" in bar.remark.text()
    zoo.press(bar.steppers[3].position, Qt.Key.Key_Up)
    assert (bar.field.text(), bar.remark.isVisible()) == ("[1, :, ::-2, 6]", False)
    zoo.click(bar.steppers[3].spread)
    zoo.select("wide")
    zoo.select("cube")
    assert bar.field.text() == "[1, 0, ::-2, :]"
    zoo.press(zoo.pages.digits, Qt.Key.Key_Down)
    assert zoo.cell(0, 1) == [f"{cube[1, 0, -1, 1]:.3g}"]


def test_going_to_values_and_copying_them(zoo, weights):
    cube = weights["cube"]
    zoo.select("cube")
    finite = np.where(np.isfinite(cube), cube, 0)
    most, least = (np.unravel_index(each, cube.shape) for each in (finite.argmax(), finite.argmin()))
    for what, index in (("max", most), ("min", least), ("inf", (1, 0, 3, 3)), ("nan", (1, 2, 80, 35))):
        zoo.click(zoo.pages.go_to_buttons[what])
        assert zoo.pages.readout.text() == f"{list(map(int, index))} = {cube[index]!s}"
    assert zoo.grid.grid_data.cell(zoo.grid.values_at(80, 35), 35) == [Line("NaN", "origin")]
    zoo.click(zoo.grid.viewport(), zoo.grid.cell_rect(78, 34).center(), SHIFT)
    zoo.press(zoo.grid, Qt.Key.Key_C, CONTROL)
    copied = np.loadtxt(QApplication.clipboard().text().splitlines(), np.float32)
    np.testing.assert_array_equal(copied, cube[1, 2, 78:81, 34:36])


def test_one_nan_in_a_million_shows_in_the_heat_map_and_a_click_finds_it(zoo, weights):
    zoo.select("wide")
    assert zoo.grid.values_at(701, 1003) is None
    zoo.turn_to(HISTOGRAM)
    assert zoo.pages.histogram.data.sum() == weights["wide"].size - 1
    zoo.turn_to(CHANNELS)
    assert zoo.pages.channels.values_at(3, 1) == [weights["wide"][:, 3].max()]
    zoo.turn_to(HEAT_MAP)
    heat = zoo.pages.heat_map
    point = heat.spot_rect(*np.argwhere(np.isnan(heat.data))[0]).center()
    assert heat.grab().toImage().pixelColor(point.toPoint()).name() == "#f0481a"
    zoo.click(heat, point.toPoint())
    assert (zoo.pages.tabs.currentIndex(), zoo.grid.current) == (VALUES, (701, 1003))


def test_every_dtype_on_every_page(zoo):
    first_cells = {
        "bfloat16": "1.5",
        "float8": "0.5",
        "int4": "-8",
        "int64": "4611686018427387905",
        "huge": "1.7e+308",
        "bool": "True",
        "complex": "1-2j",
        "text": "=1+1",
        "scalar": "2.5",
        "empty": None,
    }
    for name, text in first_cells.items():
        zoo.select(name)
        for page in (NEIGHBOURS, CHANNELS, HISTOGRAM, HEAT_MAP, VALUES):
            zoo.turn_to(page)
        assert zoo.cell(0, 0) == [text] if text else "is empty" in zoo.grid.notice.text()
    zoo.select("bfloat16")
    assert zoo.panel.about.text() == "bfloat16 · 2 · initial value"


def test_a_grid_of_billions_of_rows_fetches_only_what_is_seen(zoo):
    fetched = []

    class Counting:
        rows, columns, lines, characters = range(5_000_000_000), 1, 1, 10
        heading = staticmethod(str)

        def fetch(self, session, rows, columns):
            fetched.extend(self.rows[rows])
            return (np.array(self.rows[rows])[:, None],)

        def cell(self, values, column):
            return [Line(str(values[0]))]

    zoo.select("int4")
    zoo.turn_to(CHANNELS)
    grid = zoo.pages.channels
    grid.set_data(Counting())
    bar = grid.verticalScrollBar()
    bar.setValue(bar.maximum())
    zoo.settle()
    assert grid.values_at(4_999_999_999, 0) == [4_999_999_999]
    zoo.press(grid, Qt.Key.Key_End, CONTROL)
    assert grid.viewport().rect().contains(grid.cell_rect(*grid.current)) and len(fetched) <= 256


@pytest.mark.qt_log_ignore("This plugin does not support propagateSizeHints")
def test_saving(zoo, weights, tmp_path, monkeypatch):
    monkeypatch.setattr(tensor_export, "PIECE_ELEMENTS", 7001)
    zoo.select("cube")
    for entry, name in zip(zoo.panel.save.menu().actions(), ("cube.npy", "cube.csv")):
        entry.trigger()
        (dialog,) = (each for each in zoo.panel.findChildren(QFileDialog) if each.isVisible())
        dialog.fileSelected.emit(str(tmp_path / name))
        dialog.close()
        zoo.settle()
    np.testing.assert_array_equal(np.load(tmp_path / "cube.npy"), weights["cube"], strict=True)
    table = np.loadtxt(tmp_path / "cube.csv", np.float32, delimiter=",")
    np.testing.assert_array_equal(table, weights["cube"].reshape(-1, 40))

    for name in ("scalar", "empty", "text"):
        tensor_export.save_npy(zoo.session, place := Place(INITIAL_STEP, zoo.node(name)), tmp_path / "a.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), weights[name])
    tensor_export.save_csv(zoo.session, place, tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()))
    assert rows == [["'=1+1", 'a,"b"'], ["<b>é</b>", "'-2"]]
    with pytest.raises(TensorstepError, match="Cannot write"):
        tensor_export.save_csv(zoo.session, place, tmp_path / "missing" / "a.csv")
    assert not list(tmp_path.glob(".*"))
