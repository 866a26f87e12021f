"""Unexpected errors, planted in a real process, since pytest-qt has hooks of its own."""

import json
import os
import subprocess
import sys

import pytest

from tensorstep.system import log

IN_THE_WINDOW = """
import json, threading
from PySide6.QtCore import QTimer
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QApplication, QDialog, QWidget
from tensorstep.ui.window.main_window import MainWindow

class Broken(QWidget):
    frames = 0

    def paintEvent(self, event):
        Broken.frames += 1
        painter = QPainter(self)
        raise ValueError(f"<b>frame {Broken.frames}")

def user(window):
    def dialogs():
        return [each for each in window.findChildren(QDialog) if each.isVisible()]

    broken = Broken(window)
    broken.show()
    threading.Thread(target=lambda: {}["in a thread"]).start()
    window.session_model.file_worker.submit("job", lambda: [].pop())
    QTimer.singleShot(0, lambda: 1 / 0)
    while Broken.frames < 30 or not dialogs() or dialogs()[0].text.toPlainText().count("Traceback") < 4:
        yield broken.update()
    seen = {"dialogs": len(dialogs())}
    dialogs()[0].copy.click()
    dialogs()[0].close()
    enough = Broken.frames + 30
    while Broken.frames < enough:
        yield broken.update()
    seen |= {"later": len(dialogs()), "copied": QApplication.clipboard().text()}
    print(json.dumps(seen | {"status": window.statusBar().currentMessage()}))
    window.close()

def show(window):
    QWidget.show(window)
    steps, timer = user(window), QTimer(window, interval=1)
    timer.timeout.connect(lambda: next(steps, None))
    timer.start()

MainWindow.show = show
"""
BROKEN = "import tensorstep.session.{0} as module; module.{1} = lambda *_, **__: {{}}['planted']"


def with_fault(fault, *arguments):
    code = f"{fault}\nfrom tensorstep.cli import main\nmain()"
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=100
    )


def test_the_window_shows_errors_of_every_thread_in_one_dialog_and_goes_on():
    done = with_fault(IN_THE_WINDOW)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    seen, logged = json.loads(done.stdout), log.log_path().read_text()
    assert (seen["dialogs"], seen["later"]) == (1, 0) and "again: ValueError" in seen["status"]
    for error in ("ValueError: <b>frame 1\n", "KeyError: 'in a thread'", "IndexError", "ZeroDivisionError"):
        assert error in seen["copied"] and error in logged
    assert logged.count("Traceback") == 4 and "10 times so far" in logged


@pytest.mark.parametrize("where", [("session", "Session.wait"), ("session", "Session._open")])
def test_a_command_says_one_sentence_and_does_not_pass_for_a_result(where):
    done = with_fault(BROKEN.format(*where), "check", "demo")
    assert done.returncode == 4 and "Traceback" not in done.stderr
    assert "(KeyError: 'planted')" in done.stderr and str(log.log_path()) in done.stderr.splitlines()[0]
    assert "Traceback" in log.log_path().read_text()


def test_details_that_cannot_be_logged_are_printed():
    log.log_path().parent.write_text("")
    done = with_fault(BROKEN.format("session", "Session.__init__"), "check", "demo")
    assert done.returncode == 4 and "cannot be written" in done.stderr and "Traceback" in done.stderr


def test_the_log_is_rotated():
    for number in range(40):
        assert log.write(f"entry {number} 100%s \udcff " + "x" * 100_000)
    files = list(log.log_path().parent.iterdir())
    assert len(files) == 3 and max(map(os.path.getsize, files)) <= 512 << 10
    assert "entry 39 100%s" in log.log_path().read_text()
