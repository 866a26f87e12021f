"""Use the window at random while its targets are killed and stopped: random_user.py SEED ACTIONS.

test_random_driver.py starts it in an empty folder, and reads the line that it prints before each action.
The seed fixes the choices, but not how far a target has come when one is made.
"""

import contextlib
import faulthandler
import ipaddress
import os
import shlex
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from random import Random

import psutil
from PySide6.QtCore import Qt, QThread, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QFileDialog, QLineEdit, QPushButton

from abuse.random_files import Files
from abuse.random_gestures import Hands, showing, title
from idle import is_idle
from tensorstep.analysis.fusion import planner
from tensorstep.ranks.members import CommandSession
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.ui.compare.dialog import CompareDialog
from tensorstep.ui.extract.dialog import ExtractDialog
from tensorstep.ui.run.attach_dialog import AttachDialog
from tensorstep.ui.run.command_dialog import CommandDialog
from tensorstep.ui.source import editor
from tensorstep.ui.window.application import _collect_garbage_on_this_thread
from tensorstep.ui.window.main_window import MainWindow
from tensorstep.wire.channel import SECRET_VARIABLE

HANG_SECONDS = 30
_SECONDS_TO_SETTLE = 90
_OFTEN = {"continue": 8, "step": 10, "next op": 6, "pause": 15, "next node": 4, "recheck": 3, "compare": 1.5}
_OFTEN |= {"extract": 3, "plan fusion": 4, "score selection": 2, "add watchpoint": 3, "restart": 2}
_SELDOM = {"quit": 0.15, "close": 0.3, "open": 0.5, "open folder": 0.3, "about": 0.3, "shortcuts": 0.3}
_SELDOM |= {"theme system": 0.2, "theme light": 0.2, "theme dark": 0.2, "editor": 0.3, "attach": 0.5}
_ERRANDS = [
    ["next op", "step", "Tensor"],
    ["step", "step", "go to current", "Tensor"],
    ["recommended watchpoints", "continue", "Tensor"],
    ["step", "step", "Layers"],
    ["step", "Op times"],
    ["expand all", "Graph"],
    ["plan fusion", "Fusion"],
    ["next op", "extract"],
    ["compare"],
    ["open command", "continue"],
    ["line over", "line into", "toggle breakpoint", "Source"],
    ["step", "Console"],
    ["step", "Variables"],
]
"""Commands, and a panel to linger in. Chance alone seldom gets as far as these."""
_NOT_OURS = ("This plugin does not support", "Mouse event at")
"""The offscreen platform has no window manager, and QtTest objects to a drag that leaves the window."""
_Role = QDialogButtonBox.ButtonRole


def fail(text):
    print(f"FAULT: {text}", file=sys.stderr, flush=True)
    os._exit(1)


def _fail_on_error(error):
    fail("".join(traceback.format_exception(error)))


def _fail_on_warning(kind, context, message):
    if kind not in (QtMsgType.QtDebugMsg, QtMsgType.QtInfoMsg) and not message.startswith(_NOT_OURS):
        fail(f"Qt warns: {message}\n{''.join(traceback.format_stack())}")


def _fail_if_a_target_crashes():
    """The window takes that calmly, but the exception in the target's process is ours too."""
    died = Session._died

    def checked(session, message, *stack):
        if not (session.attached or isinstance(session, CommandSession)) and "SIGKILL" not in message:
            fail("".join([message, "\n", *(text for _, text in session.recording.output()[-20:])]))
        died(session, message, *stack)

    Session._died = checked


class RandomUser:
    def __init__(self, seed, actions):
        self.random, self.files = Random(seed), Files(Path.cwd())
        self.hands = Hands(self.random, self._note)
        self.done, self._wanted, self._began = 0, actions, time.monotonic()
        kinds = list(self.files.targets)
        self._tour = self.random.sample(kinds, len(kinds))
        self._stay, self._arrived = actions // len(kinds), None
        self._stopped, self._jobs, self._errand = [], {}, []
        self._acting_at = []
        """The depths of the event loops from which an action is under way."""
        self._patience, self._malice = self.random.choice([0.15, 0.5, 0.8]), self.random.choice([0.02, 0.05])
        self._wait = 0.0, False
        """Until when, and whether all work must have ended by then."""
        self._threads = set(threading.enumerate())
        self._open_window()
        QTimer.singleShot(0, self._tick)

    def _note(self, action):
        self.done += 1
        seconds, state = time.monotonic() - self._began, self.window.session_model.status.state.value
        print(f"{self.done} {seconds:.2f}s [{state}] {action}", flush=True)

    def _open_window(self):
        self.window = MainWindow()
        _collect_garbage_on_this_thread(self.window)
        self.window.show()

    def _tick(self):
        """The next is booked first, since Qt asks some questions in an event loop of their own."""
        QTimer.singleShot(4, self._tick)
        if (depth := QThread.currentThread().loopLevel()) in self._acting_at:
            return
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        if self.window.isVisible() and self._still_waiting():
            return
        self._acting_at.append(depth)
        self._act()
        self._acting_at.pop()
        self._choose_wait()

    def _choose_wait(self):
        """A user who never waited would see nothing but windows that are still opening."""
        patient = self.random.random() < self._patience
        self._stopped = [each for each in self._stopped if each.is_running()]
        if patient and not self._stopped and (self._opening() or self.random.random() < 0.1):
            self._wait = time.monotonic() + _SECONDS_TO_SETTLE, True
        else:
            self._wait = time.monotonic() + patient * (0.03 if self._stopped else 0.2), False

    def _still_waiting(self):
        (deadline, for_all_work), session_model = self._wait, self.window.session_model
        running = session_model.session is not None and session_model.status.state is State.RUNNING
        at_work = not (is_idle(session_model) and self.window.graph.view.settled)
        if not for_all_work:
            return (running or at_work) and time.monotonic() < deadline
        if (waiting := self._opening() or (at_work and not running)) and time.monotonic() > deadline:
            faulthandler.dump_traceback()
            fail(f"No process is stopped, yet the window is still at work after {_SECONDS_TO_SETTLE} s.")
        return waiting

    def _opening(self):
        session_model, comparisons = self.window.session_model, self.window.comparisons.windows
        dialog = QApplication.activeModalWidget()
        return (
            (session_model.session is not None and session_model.status.state is State.OPENING)
            or any(each.progress.bar.isVisible() for each in comparisons)
            or (isinstance(dialog, ExtractDialog) and dialog.progress.bar.isVisible())
            or (dialog in self._jobs and self._jobs[dialog].poll() is None)
            or self.window.fusion.working
        )

    def _act(self):
        popup, dialog = QApplication.activePopupWidget(), QApplication.activeModalWidget()
        free = [
            each
            for each in (self.window, *self.window.comparisons.windows)
            if each.isVisible() and not any(child.isVisible() for child in each.findChildren(QDialog))
        ]
        if not self.window.isVisible():
            self._after_quitting()
        elif self.done >= self._wanted and not self._tour and len(self._acting_at) == 1:
            self.window.shutdown()
            self._check_leftovers()
            QApplication.exit()
        elif self.random.random() < (0.2 if self._opening() and not self._stopped else self._malice):
            self._harm_a_process()
        elif popup is not None:
            self.hands.answer_popup(popup)
        elif dialog and (len(self._acting_at) > 1 or not free or self.random.random() < 0.9):
            self._answer(dialog)
        elif free and free[-1] is not self.window and (len(free) == 1 or self.random.random() < 0.8):
            self._use_comparison(free[-1])
        else:
            self._use_main_window()

    def _use_main_window(self):
        window, chance = self.window, self.random.random()
        window.activateWindow()
        if self._tour and (self._arrived is None or self.done >= self._arrived + self._stay):
            self._visit_next_kind()
        elif window.session_model.status.state in (State.DIED, State.TERMINATED) and chance < 0.12:
            self._command("restart")
        elif self._errand and chance < 0.8:
            self._run_errand(self._errand.pop(0))
        elif chance < 0.06:
            errand = self.random.choice(_ERRANDS)
            self._errand = errand + errand[-1:] * 12 * errand[-1][0].isupper()
        elif chance < 0.42:
            names = [each.id for each in window.commands.entries if window.commands[each.id].isEnabled()]
            self._command(*self.random.choices(names, [(_OFTEN | _SELDOM).get(each, 1) for each in names]))
        elif chance < 0.43 and not window.isFullScreen():
            self._resize(window)
        elif chance > 0.995:
            self._note(f"drop {(path := self.random.choice(self.files.existing()))}")
            window.files.open(str(path))
        elif chance < 0.44:
            self._note("choose the Panels menu")
            window.docks.menu.popup(window.geometry().center())
        else:
            self.hands.use_something(window)

    def _run_errand(self, name):
        window, controller = self.window, self.window.fusion.controller
        tabs = {window.tabs.tabText(each): window.tabs.widget(each) for each in range(window.tabs.count())}
        if name in tabs and tabs[name].isVisible():
            self.hands.use_something(tabs[name])
        elif name in tabs and window.tabs.isVisible():
            self._note(f"show the tab {name}")
            window.tabs.setCurrentWidget(tabs[name])
        elif name in ("Source", "Console", "Variables"):
            if window.docks[panel := getattr(window, name.lower())].isVisible():
                window.raise_panel(panel)
                self.hands.use_something(panel)
        elif name == "Fusion" and controller and controller.panel.isVisible():
            self.hands.use_something(controller.panel)
        elif name.islower() and window.commands[name].isEnabled():
            self._command(name)

    def _command(self, name):
        self._note(f"command {name}")
        self.window.commands[name].trigger()

    def _resize(self, window):
        size = self.random.randint(300, 1900), self.random.randint(200, 1100)
        self._note(f"resize {title(window)} to {size}")
        window.resize(*size)

    def _visit_next_kind(self):
        """It counts as a visit only once it is open: a dialog on the way may be cancelled."""
        session_model, targets = self.window.session_model, self.files.targets[self._tour[-1]]
        if session_model.ready and session_model.session.launch.target in targets:
            print(f"visiting {self._tour.pop()}", flush=True)
            self._arrived = self.done
        elif not (
            self._opening() and session_model.session and session_model.session.launch.target in targets
        ):
            target = self.random.choice(targets)
            self._note(f"open {target}")
            self.window.files.open(target)

    def _use_comparison(self, window):
        window.activateWindow()
        if (chance := self.random.random()) < (0.03 if window.results else 0.3):
            self._note("close the comparison")
            window.close()
        elif chance > 0.98:
            self._resize(window)
        else:
            self.hands.use_something(window)

    def _answer(self, dialog):
        dialog.activateWindow()
        chance = self.random.random()
        agreeing = [
            button
            for box in showing(dialog, QDialogButtonBox)
            for button in showing(box, QPushButton)
            if box.buttonRole(button) in (_Role.AcceptRole, _Role.YesRole)
        ]
        if chance < (0.12 if agreeing else 0.3):
            self._note(f"close {title(dialog)}")
            dialog.close()
        elif isinstance(dialog, QFileDialog):
            self._pick_file(dialog)
        elif isinstance(dialog, CommandDialog):
            self._type_command(dialog, *agreeing)
        elif isinstance(dialog, CompareDialog) and not dialog.b.text() and chance < 0.8:
            self._pick_pair(dialog)
        elif isinstance(dialog, AttachDialog) and chance > 0.5:
            self._start_job(dialog)
        elif agreeing and chance < 0.65:
            self.hands.click(self.random.choice(agreeing))
        else:
            self.hands.use_something(dialog, map(str, self.random.sample(self.files.existing(), 5)))

    def _pick_file(self, dialog):
        """Never by clicks, which could leave our folder, and rename or delete what they find."""
        if dialog.acceptMode() is QFileDialog.AcceptMode.AcceptSave:
            dialog.selectNameFilter(chosen := self.random.choice(dialog.nameFilters()))
            dialog.filterSelected.emit(chosen)
            path = self.files.output / self.random.choice(["a", "b", "c d", "图", "e.odd"])
        else:
            folders = dialog.fileMode() is QFileDialog.FileMode.Directory
            paths = [each for each in self.files.existing() if each.is_dir() == folders]
            fitting = [each for each in paths if f"*{each.suffix}" in dialog.selectedNameFilter()]
            path = self.random.choice(fitting if fitting and self.random.random() < 0.8 else paths)
        self._note(f"pick {path} in {title(dialog)}")
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def _type_command(self, dialog, accept):
        """Never random text, which would be run."""
        scripts = [shlex.join([sys.executable, each]) for each in self.files.targets["script"]]
        lines = [*scripts, f"{scripts[1]} & {scripts[0]}; wait", "true", "false", "no-such-program", "'", ""]
        self.hands.fill(dialog.command, self.random.choice(lines))
        dialog.variables.setPlainText(self.random.choice(["", "", "SEED=1", "no value"]))
        self.hands.click(accept)

    def _pick_pair(self, dialog):
        kinds = self.random.choice(
            [["model"], ["model", "control flow", "failing model"], ["recording", "dump"]]
        )
        paths = [each for kind in kinds for each in self.files.targets[kind]]
        for field in (dialog.a, dialog.b):
            self.hands.fill(field, self.random.choice(paths))

    def _start_job(self, dialog):
        self._end_jobs()
        script, port = (
            self.random.choice(self.files.targets["script"]),
            dialog.lines["Command"].text().split()[-1],
        )
        self._note(f"attach {script}")
        for each in psutil.Process().net_connections():
            if not ipaddress.ip_address(each.laddr.ip).is_loopback:
                fail(f"A socket is open to other machines: {each}")
        secret = {SECRET_VARIABLE: dialog.lines["Secret"].text().partition("=")[2]}
        command = [sys.executable, "-m", "tensorstep", "attach", script, "--port", port]
        quiet = subprocess.DEVNULL
        self._jobs[dialog] = subprocess.Popen(command, env=os.environ | secret, stdout=quiet, stderr=quiet)

    def _end_jobs(self):
        """A job is meant to outlive the window, so it is not a leftover."""
        while self._jobs:
            _, job = self._jobs.popitem()
            job.kill()
            job.wait()

    def _harm_a_process(self):
        if self._stopped and self.random.random() < 0.7:
            process, verb = self._stopped.pop(), "resume"
        elif children := psutil.Process().children():
            newest = max(children, key=psutil.Process.create_time)
            process, verb = self.random.choice([*children, newest]), self.random.choice(["kill", "suspend"])
        else:
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            self._note(f"{verb} process {process.pid}, {process.cmdline()[-1:]}")
            getattr(process, verb)()
            if verb == "suspend":
                self._stopped.append(process)

    def _after_quitting(self):
        self._check_leftovers()
        self.window.deleteLater()
        self._open_window()
        self._note("start the window again")

    def _check_leftovers(self):
        self._end_jobs()
        self._stopped = []
        if left := psutil.Process().children(recursive=True):
            fail(f"Processes outlive the window: {[(each, each.cmdline()) for each in left]}")
        if left := set(threading.enumerate()) - self._threads:
            faulthandler.dump_traceback()
            fail(f"Threads outlive the window: {left}")


def main(seed, actions):
    faulthandler.enable()
    sys.excepthook = lambda kind, error, frames: _fail_on_error(error)
    threading.excepthook = sys.unraisablehook = lambda failure: _fail_on_error(failure.exc_value)
    qInstallMessageHandler(_fail_on_warning)
    _fail_if_a_target_crashes()
    planner.FULL_SECONDS, planner.SHORT_SECONDS = 2.0, 0.5
    editor._start = lambda template, frame: None
    QDesktopServices.openUrl = lambda url: True
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    app = QApplication([sys.argv[0], "-platform", "offscreen"])
    app.setQuitOnLastWindowClosed(False)
    user = RandomUser(seed, actions)
    app.exec()
    print(f"finished after {user.done} actions", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
