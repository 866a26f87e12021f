"""Bytes that the target sends while a 1 GiB tensor is opened and scrolled from end to end, against its size.

Usage: python tests/benchmarks/tensor_scrolling.py
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PySide6.QtCore import QEventLoop
from PySide6.QtWidgets import QApplication, QWidget

sys.path.append(str(Path(__file__).parents[1]))

from idle import is_idle
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.tensor.panel import TensorPanel
from tensorstep.wire import channel
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

SHAPES = ((16_384, 16_384), (1 << 28,))
SIZE, JUMPS = 1 << 30, 200
GOAL = 64 << 10
"""Bytes per jump: a view spans at most four tiles of 8 KiB, which leaves room for their headers."""


def write_model(path, shape):
    graph = helper.make_graph(
        [helper.make_node("Expand", ["value", "shape"], ["big"], "expand")],
        "big",
        [],
        [helper.make_tensor_value_info("big", onnx.TensorProto.FLOAT, shape)],
        [
            numpy_helper.from_array(np.float32([1.5]), "value"),
            numpy_helper.from_array(np.array(shape), "shape"),
        ],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def scroll(path, received):
    """The bytes moved, and the seconds per jump."""
    window = QWidget()
    session_model = SessionModel(window)
    panel = TensorPanel(session_model, Cursor(session_model))
    panel.setParent(window)
    for each in (window, panel):
        each.resize(1400, 900)
    window.show()

    def settle():
        while (
            session_model.status is not session_model.session.status
            or session_model.status.busy
            or not is_idle(session_model)
        ):
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    try:
        session_model.open(Launch(target=str(path)))
        settle()
        node = next(node.id for node in session_model.session.program.nodes if node.name == "expand")
        session_model.session.run(node=node)
        settle()
        received.clear()
        panel.show_place(Place(0, node))
        settle()
        grid, start = panel.pages.grid, time.perf_counter()
        for jump in range(1, JUMPS + 1):
            for bar in (grid.verticalScrollBar(), grid.horizontalScrollBar()):
                bar.setValue(bar.maximum() * jump // JUMPS)
            settle()
            grid.viewport().repaint()
        assert grid.values_at(len(grid.grid_data.rows) - 1, grid.grid_data.columns - 1) == [1.5]
        return sum(received), (time.perf_counter() - start) / JUMPS
    finally:
        session_model.shutdown()
        window.close()


def main():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    _app, received, decode, met = QApplication([]), [], channel.decode, True
    channel.decode = lambda frame: received.append(len(frame)) or decode(frame)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TENSORSTEP_HOME"] = folder
        for shape in SHAPES:
            write_model(path := Path(folder, "big.onnx"), shape)
            moved, seconds = scroll(path, received)
            met &= (ok := moved / JUMPS <= GOAL)
            print(
                f"float32 {shape}: {JUMPS} jumps moved {moved / 2**20:.2f} MiB, {moved / SIZE:.3%} of the "
                f"tensor; {moved / JUMPS / 1024:.1f} KiB and {seconds * 1000:.0f} ms a jump   "
                f"goal {GOAL >> 10} KiB   {'ok' if ok else 'MISSED'}"
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
