import shutil
import subprocess
import sys

from support import ROOT
from tensorstep.session.state import State
from tensorstep.system.paths import own_folder


def test_quitting_with_findings_asks_and_the_saved_run_opens_at_its_origin(user, tmp_path):
    user.open("demo:nan")
    user.press("continue")
    user.press("quit")
    user.answer("Cancel")
    assert user.window.isVisible()
    user.press("close")
    user.answer("Save")
    user.pick_file(tmp_path / "nan")
    assert user.session is None
    user.click(user.window.start_page.cards[str(tmp_path / "nan.tstep")])
    user.settle()
    assert (user.session.status.state, user.window.shared_cursor.step) == (State.RECORDED, 3)
    assert user.window.shared_cursor.node.name in user.window.banner.text.text()
    assert not user.window.commands["continue"].isEnabled()
    user.press("quit")
    assert not user.window.isVisible()


def test_the_budget_holds_for_this_run_and_the_next(user):
    user.open("demo")
    user.press("budget")
    user.dialog().setIntValue(3)
    user.answer("OK")
    assert user.session.launch.budget == 3 << 20
    user.open("demo:nan")
    assert user.session.launch.budget == 3 << 20


def test_the_start_page_offers_what_a_killed_window_left(user):
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        pass
    user.open("demo")
    left = own_folder("state") / "runs" / f"demo.{gone.pid}.abc.tstep"
    shutil.copy(ROOT / "tests" / "recording" / "format-1.tstep", left)
    user.press("close")
    user.click(user.window.start_page.cards[str(left)])
    user.settle()
    assert user.session.status.begun == 4


def test_restart_asks_before_it_discards_findings(user):
    user.open("demo:nan")
    user.press("continue")
    before = user.session
    user.press("restart")
    user.answer("Cancel")
    assert user.session is before
    user.press("restart")
    user.answer("Discard")
    assert user.session is not before and not user.session.status.begun
