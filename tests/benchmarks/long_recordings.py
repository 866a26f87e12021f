"""Opening a recording and plotting one tensor's history: 10,000 steps × 1,000 tensors against 1,000 steps.

Also the cost of full statistics against one max(). The larger file takes 1.3 GB in the temporary folder.
Usage: python tests/benchmarks/long_recordings.py
"""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from common import report

from tensorstep.graph.model import Graph, Node, Port, Program, TensorSpec
from tensorstep.queries.curves import curve
from tensorstep.recording.recording import Recording
from tensorstep.session.session import Session
from tensorstep.watch.stats import array_stats
from tensorstep.wire.events import ROW
from tensorstep.wire.launch import Launch

TENSORS = 1000
WINDOW = """
import os, resource, sys
os.environ["QT_QPA_PLATFORM"] = "offscreen"
from PySide6.QtWidgets import QApplication
sys.path.append(sys.argv[2])
from idle import is_idle
from tensorstep.ui.window.main_window import MainWindow
app, window = QApplication(), MainWindow()
def settle():
    while not (window.shared_cursor.outline and is_idle(window.session_model) and window.graph.view.settled):
        app.processEvents()
    app.processEvents()
window.show()
window.files.open(sys.argv[1])
settle()
window.shared_cursor.select_node(500)
for step in range(window.shared_cursor.step, 0, -window.shared_cursor.step // 20):
    window.shared_cursor.set_step(step)
    settle()
window.shutdown()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def write(path, steps, edit=lambda rows, step: None):
    program, recording, rows = Program(), Recording.create(path), np.zeros(TENSORS, ROW)
    program.add_graph(Graph("main"))
    for node in range(TENSORS):
        inputs = (Port(node - 1),) if node else ()
        program.add(Node("", "Relu", scope=(f"layer{node // 20}",), inputs=inputs, outputs=(TensorSpec(),)))
    rows["node"] = rows["order"] = range(TENSORS)
    with recording.writing():
        recording.add_nodes(program.to_json())
        recording.add_rows(b"", [("float32", (8,))])
        recording.set_meta("progress", {"step": steps - 1, "begun": steps, "completed": steps, "current": 0})
        for step in range(steps):
            rows["step"], rows["mean"], rows["abs_mean"] = step, np.sin(step / 50), 1
            edit(rows, step)
            recording.add_rows(rows.tobytes())
    recording.close()


def open_and_plot(path):
    with Session(Launch(str(path))) as session:
        session.wait()
        curve(session.recording.history(Port(500)), "Mean")


def fastest(work):
    return 1000 * min(timeit.repeat(work, number=1, repeat=9))


def main():
    values = np.random.default_rng(0).standard_normal(1 << 24, np.float32)
    met = [
        report(
            "Statistics of 16 M floats", fastest(lambda: array_stats(values)), fastest(values.max), "ms", 6
        )
    ]
    times, memory = [], []
    with tempfile.TemporaryDirectory() as folder:
        for steps in (10_000, 1000):
            write(path := Path(folder, f"{steps}.tstep"), steps)
            times.append(fastest(lambda: open_and_plot(path)))
            memory.append(
                float(
                    subprocess.check_output(
                        [sys.executable, "-c", WINDOW, path, Path(__file__).parents[1]],
                        stderr=subprocess.DEVNULL,
                    )
                )
            )
    met += [
        report("Open and plot, 10,000 steps", *times, "ms", 3),
        report("The window's peak memory", *memory, "MB", 1.2),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
