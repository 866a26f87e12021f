import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QFileOpenEvent

from support import tensorstep
from tensorstep.ui.run.launch_dialog import LaunchDialog
from tensorstep.ui.window.application import OpenedFiles


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "TRAIN.PY"
    path.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    return path


def drop(window, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path)])
    window.dropEvent(QDropEvent(QPointF(), Qt.CopyAction, data, Qt.NoButton, Qt.NoModifier))


def open_as_macos_does(window, path):
    OpenedFiles(window).eventFilter(window, QFileOpenEvent(str(path)))


@pytest.mark.parametrize("bring", [drop, open_as_macos_does])
def test_a_script_that_is_brought_to_the_window_waits_for_consent(user, script, bring):
    bring(user.window, script)
    assert isinstance(user.dialog(), LaunchDialog)
    user.answer("Cancel")
    assert user.session is None


def test_a_script_from_the_desktop_does_not_run_unasked(script):
    # Without the flag, --screenshot runs a script's first step.
    for flags, runs in ((["--from-desktop"], False), ([], True)):
        done = tensorstep("open", *flags, script, "--screenshot", script.with_name("window.png"))
        assert script.with_name("ran").exists() == runs, done.stderr
