"""Walk every panel and dialog, and look for barriers."""

import importlib
import pkgutil

import numpy as np
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
    QDockWidget,
    QFileDialog,
    QLineEdit,
    QMainWindow,
    QPushButton,
    QTabBar,
)

import onnx_models
import pipeline_files
import tensorstep.ui
from accessibility import barriers
from support import EXAMPLE
from tensorstep.analysis.compare.comparer import Request
from tensorstep.analysis.fusion import planner
from tensorstep.ui.compare.repair_dialog import RepairDialog
from tensorstep.ui.widgets.basic import stack
from tensorstep.ui.window.report_dialogs import ErrorDialog
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch


def on_every_tab(window, settle, turned=()):
    """Tabs within tabs too. Docks that share a place have tabs of the same kind."""
    settle()
    found = set(barriers(window))
    bars = [each for each in window.findChildren(QTabBar) if each.isVisible() and each not in turned]
    for bar in bars:
        first = bar.currentIndex()
        for index in range(bar.count()):
            if index != first and bar.isTabEnabled(index) and bar.isTabVisible(index):
                bar.setCurrentIndex(index)
                found |= on_every_tab(window, settle, (*turned, *bars))
        bar.setCurrentIndex(first)
    return found


def test_the_walk_finds_each_kind_of_barrier(qtbot):
    qtbot.addWidget(window := QMainWindow())
    window.setCentralWidget(page := QDialog())
    mouse_only = QPushButton("&Find", focusPolicy=Qt.FocusPolicy.NoFocus)
    stack(page, QLineEdit(minimumWidth=1400), mouse_only)
    menu = window.menuBar().addMenu("&File")
    for text in ("&Save", "&Send"):
        menu.addAction(text).setShortcut("F2")
    window.show()
    found = "\n".join(barriers(window))
    for words in (
        "QLineEdit has no name",
        "reach QPushButton",
        "Alt+F means",
        "Alt+S means",
        "F2 means",
        "needs 14",
    ):
        assert words in found


def test_the_start_page_and_every_panel(user, tmp_path):
    window = user.window
    found = on_every_tab(window, user.settle)
    user.open("demo:nan")
    user.press("recommended watchpoints")
    user.press("continue")
    user.press("clear watchpoints")
    user.answer("Delete all")
    user.add_watchpoint("tensor", "tensor_overflow")
    user.press("continue")
    window.tree.search.setText("conv")
    user.settle()
    window.tabs.show_tensor(Place(user.session.status.step, user.session.status.current, 0))
    user.until(window.tabs.tensor.pages.slice_bar.isEnabled)
    found |= on_every_tab(window, user.settle)
    user.press("close", settle=False)
    user.answer("Discard")
    user.open(pipeline_files.write(tmp_path))
    assert sorted(found | set(barriers(window))) == []


def test_fusion_and_a_comparison(user, tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "SHORT_SECONDS", 0.2)
    window, model = user.window, onnx_models.mlp(tmp_path)
    window.session_model.open(Launch(model, dims={"batch": 2}))
    user.settle()
    user.press("step")
    user.press("plan fusion", settle=False)
    found = set(barriers(window))
    user.until(lambda: not window.fusion.working)
    found |= on_every_tab(window, user.settle)
    user.press("reset layout")
    assert window.findChild(QDockWidget, "Fusion") in window.tabifiedDockWidgets(window.docks[window.output])

    window.comparisons.compare(Request(Launch(model), None))
    compared = window.comparisons.windows[-1]
    found |= set(barriers(compared))
    user.until(lambda: compared.results)
    assert sorted(found | on_every_tab(compared, lambda: user.until(lambda: compared.worker.idle))) == []


def test_every_dialog(user, tmp_path):
    window, found, seen = user.window, [], set()

    def look_and_leave():
        dialog = user.dialog()
        user.settle()
        if not isinstance(dialog, QFileDialog):  # the system's own, where there is one
            found.extend(barriers(dialog))
            seen.add(type(dialog))
        dialog.reject()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    inputs = onnx_models.save_inputs(tmp_path, x=np.ones((2, 8), np.float32))
    window.session_model.open(Launch(onnx_models.mlp(tmp_path), inputs))
    user.settle()
    user.press("step")
    user.select("/net/hidden/Relu")
    user.add_watchpoint("tensor", "tensor_overflow")
    asking = [each.id for each in window.commands.entries if each.text.endswith("…")]
    for command in (*asking, "terminate", "shortcuts", "about"):
        if window.commands[command].isEnabled():
            user.press(command, settle=False)
            if command == "extract":
                user.pick_file(tmp_path / "part.onnx")
            look_and_leave()
    window.files.open(EXAMPLE)
    look_and_leave()
    ErrorDialog(window, "KeyError: " + "long " * 40, logged=True).open()
    look_and_leave()
    RepairDialog(window, window.session_model, Request(Launch("a.onnx"), "b.onnx")).open()
    look_and_leave()
    assert found == []
    assert _dialog_classes() <= seen


def _dialog_classes():
    names = [each.name for each in pkgutil.walk_packages(tensorstep.ui.__path__, "tensorstep.ui.")]
    return {
        each
        for name in names
        for title, each in vars(importlib.import_module(name)).items()
        if isinstance(each, type)
        and issubclass(each, QDialog)
        and each.__module__ == name
        and title[0] != "_"
        and not each.__subclasses__()
    }
