"""Frame times and stalls of the real window on Piper, fully expanded, against 30 frames a second and 100 ms.

Usage: xvfb-run -s "-screen 0 1920x1200x24" python tests/benchmarks/canvas_frames.py [frames|stalls]
"""

import os
import sys
import tempfile
import time
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from common import model_path, report
from PySide6.QtCore import QEventLoop, QPointF, Qt, QTimer
from PySide6.QtWidgets import QApplication

sys.path.append(str(Path(__file__).parents[1]))

from idle import is_idle
from tensorstep.cli.tuning import prepare_for_window
from tensorstep.drawing.look import Look
from tensorstep.ui.window.application import _collect_garbage_on_this_thread
from tensorstep.ui.window.main_window import MainWindow
from tensorstep.wire.launch import Launch

FRAME, STALL = 1000 / 30, 100
ZOOMS = (0.003, 0.01, 0.03, 0.1, 0.2, 0.39, 0.41, 0.56, 0.8, 1.0, 1.5, 2.5, 4.0)
PLACES = 40
LOOKS = [Look(full, style) for full, style in product((False, True), ("compact", "ports"))]


def settle(window):
    session_model = window.session_model
    while not (
        session_model.status is session_model.session.status
        and not session_model.status.busy
        and is_idle(session_model)
        and window.graph.view.settled
    ):
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def frames(view):
    """The zoom with the slowest frames, and there the time that 95% of them keep, at places seeded by boxes."""
    rects = view.picture.rects[~view.picture.is_open]
    places = rects[np.random.default_rng(0).choice(len(rects), PLACES), :2].tolist()
    times = {}
    for zoom, place in product(ZOOMS, places):
        start = time.perf_counter()
        view._look(QPointF(*place), view._middle(), zoom)
        QApplication.processEvents()
        times.setdefault(zoom, []).append(1000 * (time.perf_counter() - start))
    return max((np.quantile(each, 0.95), zoom) for zoom, each in times.items())


def longest_stall(window, act):
    """While the view is panned all the time, as by a user who does not wait."""
    beats, view = [time.perf_counter()], window.graph.view

    def beat():
        beats.append(time.perf_counter())
        view._pan(QPointF(0, 20 if len(beats) % 2 else -20))

    timer = QTimer(interval=16, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(beat)
    timer.start()
    act()
    settle(window)
    # The collector's turn comes a little later.
    rest = time.perf_counter() + 0.6
    while time.perf_counter() < rest:
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    timer.stop()
    return 1000 * max(later - earlier for earlier, later in pairwise(beats))


def measure(window, parts):
    view, cursor = window.graph.view, window.shared_cursor
    for look in LOOKS:
        name = f"{'full' if look.full else 'model'} view, {look.style}"
        window.graph.set_look(look)
        window.graph.expand_to(1)
        settle(window)
        stall = longest_stall(window, lambda: window.graph.expand_to(1000))
        if "frames" in parts:
            slowest, zoom = frames(view)
            yield report(f"{name}: frame at zoom {zoom}", slowest, FRAME, "ms", 1)
        if "stalls" in parts:
            scope = [box.key for box in view.picture.boxes if box.form == "open"][-1]
            view._look(QPointF(*view.picture.rects[view.picture.box_of_key[scope], :2]), view._middle(), 0.6)
            for _ in range(4):
                stall = max(stall, longest_stall(window, lambda scope=scope: cursor.toggle(scope)))
            yield report(f"{name}: stall, scopes open", stall, STALL, "ms", 1)
            stall = longest_stall(window, lambda: window.session_model.session.run(3, keep_going=True))
            assert window.session_model.status.completed, window.session_model.status
            yield report(f"{name}: stall, target runs", stall, STALL, "ms", 1)


def main():
    prepare_for_window()
    _app = QApplication([])
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TENSORSTEP_HOME"] = folder
        inputs = os.path.join(folder, "inputs.npz")
        phonemes = np.random.default_rng(0).integers(1, 100, (1, 64))
        np.savez(inputs, input=phonemes, input_lengths=[64], scales=np.float32([0.667, 1, 0.8]))
        window = MainWindow()
        _collect_garbage_on_this_thread(window)
        window.resize(1920, 1080)
        window.show()
        try:
            window.session_model.open(Launch(model_path("Piper"), inputs, threads=1))
            settle(window)
            return 0 if all([*measure(window, sys.argv[1:] or ("frames", "stalls"))]) else 1
        finally:
            window.shutdown()


if __name__ == "__main__":
    sys.exit(main())
