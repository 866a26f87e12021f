"""Jobs that call the window."""

import os
import re

import psutil
import pytest
from PySide6.QtCore import Qt

from ranks.launching import JOB, ranks
from support import refusal, tensorstep
from tensorstep.session.state import State
from tensorstep.ui.run.rank_selector import RankSelector
from tensorstep.wire import handshake


@pytest.fixture
def waiting(user):
    """The dialog, and the port and the secret as it shows them."""
    user.press("attach", settle=False)
    dialog = user.dialog()
    variable, secret = dialog.lines["Secret"].text().removeprefix("export ").split("=")
    return dialog, re.search(r"--port (\d+)", dialog.lines["Command"].text())[1], {variable: secret}


def test_the_window_listens_on_loopback_only(waiting):
    dialog, port, _ = waiting
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", int(port))]
    assert f"ssh -R {port}:127.0.0.1:{port}" in dialog.lines["Tunnel"].text()


def test_a_wrong_secret_or_version_is_refused(waiting, user, monkeypatch):
    dialog, port, secret = waiting
    assert "TENSORSTEP_SECRET is not set" in refusal("attach", "demo", "--port", port)
    monkeypatch.setattr(handshake, "__version__", "0.0.0")
    for variables, cause in (({"TENSORSTEP_SECRET": "other"}, "secret is wrong"), (secret, "same version")):
        done = tensorstep("attach", "demo", "--port", port, env={**os.environ, **variables})
        assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr
        user.until(lambda cause=cause: cause in dialog.problem.text())
    assert user.session is None


def test_a_job_can_be_ended_from_the_window(waiting, user):
    _, port, secret = waiting
    with ranks("attach", "demo", "--port", port, count=1, **secret) as (job,):
        user.until(lambda: user.session)
        user.settle()
        user.press("step")
        assert user.session.status.completed == 1 and not user.window.commands["restart"].isEnabled()
        user.press("terminate", settle=False)
        user.answer("End the job")
        assert "ended from the window" in job.communicate(timeout=60)[1]


def test_ranks_stop_at_a_nan_and_run_on_when_the_window_goes(waiting, user, tmp_path):
    _, port, secret = waiting
    with ranks("attach", JOB, "--port", port, FAULT="hand nan", RESULTS=str(tmp_path), **secret) as job:
        user.until(
            lambda: user.session and all(not each.status.busy for each in user.window.session_model.group)
        )
        user.settle()
        user.press("continue")
        # Rank 0 may never pause: it waits in the collective for rank 1.
        user.until(lambda: user.window.session_model.group[1].status.state is State.PAUSED)
        user.until(lambda: user.window.banner.text.text().startswith("Rank 1: Inf in"))
        assert not list(tmp_path.iterdir())
        user.window.shutdown()
        assert all("runs on" in each.communicate(timeout=100)[1] for each in job)
    assert [each.returncode for each in job] == [0, 0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.txt", "1.txt"]


def test_the_console_of_an_attached_job_is_that_of_the_rank_shown(waiting, user, tmp_path):
    _, port, secret = waiting
    with ranks("attach", JOB, "--port", port, RESULTS=str(tmp_path), **secret) as job:
        model, console = user.window.session_model, user.window.console
        user.until(lambda: user.session and all(not each.status.busy for each in model.group))
        user.settle()
        user.press("step")
        user.until(lambda: all(each.status.completed == 1 and not each.status.busy for each in model.group))
        for rank, key in ((1, Qt.Key.Key_Down), (0, Qt.Key.Key_Up)):
            user.qtbot.keyClick(user.window.findChild(RankSelector), key)
            user.until(lambda rank=rank: user.session is model.group[rank])
            user.settle()
            user.until(lambda: user.window.context.frames.frames)
            user.qtbot.keyClicks(console.prompt, "40 + __import__('torch').distributed.get_rank()\r")
            user.until(lambda rank=rank: console.log.toPlainText().endswith(f"\n{40 + rank}"))
        user.window.shutdown()
        assert all("runs on" in each.communicate(timeout=100)[1] for each in job)
