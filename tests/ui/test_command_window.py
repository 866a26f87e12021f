"""Any command in the window, by clicks."""

import shlex
import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from accessibility import barriers
from launching.project import GUILTY, LOOPBACK_ONLY, torchrun, write_package
from support import report, tensorstep
from tensorstep.session.state import State
from tensorstep.ui.state.settings import Settings
from warm_python import COLD_PYTHON

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
GUILTY_LINE = f"model.py:{GUILTY['line']}"
ENDLESS = """\
import torch
net = torch.compile(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(net.parameters(), 0.1)
print("begun")
try:
    while True:
        net(torch.ones(2)).sum().backward()
        optimizer.step()
finally:
    open("cleaned", "w").close()
"""


@pytest.fixture(autouse=True)
def project(tmp_path):
    write_package(tmp_path)
    (tmp_path / "train.py").write_text("from pkg.train import main\nprint('<training>')\nmain()")
    (tmp_path / "endless.py").write_text(ENDLESS)


@pytest.fixture
def open_command(user, tmp_path):
    def open_command(line, **variables):
        user.press("open command", settle=False)
        dialog = user.dialog()
        user.type_into(dialog.command, line)
        user.type_into(dialog.folder, str(tmp_path))
        dialog.variables.setPlainText("\n".join(f"{name}={value}" for name, value in variables.items()))
        user.answer("Open")

    return open_command


def says(user, words):
    banner = user.window.banner
    user.until(lambda: banner.isVisible() and words in f"{banner.text.text()} {banner.details.text()}")


def test_torchrun_lands_on_the_line_of_the_guilty_rank_and_comes_back(user, open_command, tmp_path):
    window, line = user.window, shlex.join(torchrun("train.py"))
    open_command(line, GUILTY_RANK=1, **LOOPBACK_ONLY)
    assert window.windowTitle().startswith("python") and not window.ranks.isVisible()
    user.press("continue", settle=False)
    user.until(lambda: window.source.where.text() == GUILTY_LINE)
    says(user, f"step {GUILTY['step']}")
    assert (user.session.rank, window.ranks.count(), window.ranks.isVisible()) == (1, 2, True)
    user.until(lambda: window.output.text.toPlainText().count("<training>") == 2)
    window.ranks.setFocus()
    user.qtbot.keyClick(window.ranks, Qt.Key.Key_Up)
    says(user, "Rank 1 is paused")
    user.click(window.banner.button)
    says(user, "NaN in")

    user.press("save", settle=False)
    assert user.dialog().findChild(QLineEdit, "fileNameEdit").text() == "run-rank-1.tstep"
    user.pick_file(saved := tmp_path / "saved.tstep")
    assert report("check", saved)[1]["origin"]["line"] == GUILTY["line"]
    assert b"GUILTY_RANK=" not in saved.read_bytes() and b"GLOO_SOCKET_IFNAME" not in saved.read_bytes()
    user.press("terminate", settle=False)
    user.answer("Terminate")
    user.until(lambda: len(list(tmp_path.glob("cleaned-*"))) == 2)
    for rank in window.session_model.group:
        rank.unsaved_findings = False
    user.press("close")

    assert window.settings.recent == [str(saved)]
    user.click(window.start_page.cards[f"{tmp_path}$ {line}"])
    dialog = user.dialog()
    assert (dialog.command.text(), dialog.folder.text()) == (line, str(tmp_path))
    assert "GUILTY_RANK=1" in dialog.variables.toPlainText().splitlines() and barriers(dialog) == []
    user.answer("Cancel")


def test_step_pause_restart_and_terminate(user, open_command, tmp_path):
    window = user.window
    open_command(f"{sys.executable} endless.py")
    user.press("step")
    assert (user.session.status.state, user.session.status.completed) == (State.PAUSED, 1)
    user.until(lambda: window.output.text.toPlainText() == "begun\n")
    user.until(lambda: window.notices.isVisible() and "torch.compile" in window.notices.text.text())
    user.click(window.notices.dismiss)
    assert not window.notices.isVisible()
    user.press("continue", settle=False)
    user.until(lambda: user.session.status.completed > 2)
    user.press("pause")
    assert user.session.status.state is State.PAUSED

    user.press("restart")
    user.until((tmp_path / "cleaned").exists)
    (tmp_path / "cleaned").unlink()
    assert (user.session.status.begun, window.output.text.toPlainText()) == (0, "")
    user.press("step")
    user.press("terminate", settle=False)
    user.answer("Terminate")
    says(user, "terminated")
    user.until((tmp_path / "cleaned").exists)


def test_watchpoints_reach_the_process_and_come_back_with_the_command(user, open_command):
    open_command(line := f"{sys.executable} endless.py")
    user.add_watchpoint("gradient", "gradient_vanishing", threshold="1e9")
    user.press("continue")
    assert user.session.recording.hits() and user.session.status.step == 0
    user.press("close", settle=False)
    user.answer("Discard")
    open_command(line)
    assert len(user.session.watchpoints) == 1
    open_command(f"{line} --other")
    assert len(user.session.watchpoints) == 0


def test_a_shell_line_is_not_called_clean_before_its_last_process(user, open_command, tmp_path):
    window, python = user.window, sys.executable
    wait = "until [ -e go ]; do sleep 0.05; done"
    open_command(f"PYTHONPATH=. env GUILTY_RANK=9 {python} train.py; {wait}; {python} -m pkg.train")
    assert user.session.launch.variables == {"PYTHONPATH": "."}
    user.press("continue")
    says(user, "The rest of the job has not")
    assert window.commands["terminate"].isEnabled()
    (tmp_path / "go").touch()
    user.until(lambda: window.source.where.text() == GUILTY_LINE and user.session.rank == 1)


def test_a_healthy_command_is_called_clean(user, open_command):
    open_command(f"{sys.executable} train.py", GUILTY_RANK=9)
    user.press("continue")
    says(user, "Nothing found in 4 steps")


def test_the_children_of_a_script_are_ranks(user, tmp_path, monkeypatch):
    monkeypatch.setenv("GUILTY_RANK", "1")
    (script := tmp_path / "spawn.py").write_text(
        "import torch, pkg.train\nif __name__ == '__main__':\n"
        "    torch.multiprocessing.spawn(pkg.train.main, nprocs=2)"
    )
    user.open(script)
    user.answer("Open")
    user.press("continue", settle=False)
    user.until(lambda: user.window.source.where.text() == GUILTY_LINE and user.window.ranks.count() == 2)
    user.until(lambda: user.session.rank == 1)


def test_a_command_that_cannot_start_fails_or_is_not_watched_says_so(user, open_command, tmp_path):
    window = user.window
    user.click(window.start_page.command_button)
    dialog = user.dialog()
    for line, why in (
        ("", "Type"),
        ("no-such-program", "PATH"),
        ("./train.py", "can be run"),
        ("a '", "quot"),
    ):
        user.type_into(dialog.command, line)
        user.answer("Open")
        assert why in dialog.problem.text() and user.session is None
    user.answer("Cancel")

    (program := tmp_path / "program").write_text("#!/no/such/interpreter")
    program.chmod(0o755)
    open_command("./program")
    user.press("continue")
    says(user, "Cannot start ./program")
    user.click(window.banner.button)
    user.type_into(user.dialog().command, "echo sorry; exit 7")
    user.answer("Open")
    user.press("continue")
    says(user, "exited with code 7")
    user.until(lambda: window.output.isVisible() and window.output.text.toPlainText() == "sorry\n")

    open_command(f"{sys.executable} -c 'import torch, no_such_module'")
    user.press("continue")
    says(user, "ModuleNotFoundError")
    open_command(f"{COLD_PYTHON} -I -c pass")
    user.answer("Discard")
    user.press("continue")
    says(user, "Nothing was watched")


def test_damaged_commands_in_the_settings_are_passed_over():
    sound = {"target": "a", "command": ["a"], "folder": "/", "variables": {}, "packages": []}
    settings = Settings()
    settings.set("commands", [7, {}, sound | {"variables": {"A": 1}}, sound | {"command": []}, sound])
    assert [each.command for each in settings.commands] == [["a"]]


def test_the_command_line_opens_a_command_and_runs_nothing(tmp_path):
    done = tensorstep("--screenshot", "window.png", "--", "touch", "ran", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "window.png").exists(), (tmp_path / "ran").exists()) == (
        0,
        True,
        False,
    )
