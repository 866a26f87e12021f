"""However a run ends, the script cleans up as it would by itself."""

import json
import os
import pty
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from functools import partial

import psutil
import pytest

from support import report, run, tensorstep
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.wire.launch import Launch

TIDY = """
import atexit, gzip, os, signal, sys, threading, torch
how = sys.argv[1]
log, packed = open("log.txt", "w"), gzip.open("log.gz", "wt")
atexit.register(lambda: open("atexit", "w").close())
def save(*_):
    open("checkpoint", "w").close()
    sys.exit(0)
if how == "handles":
    signal.signal(signal.SIGTERM, save)
if how == "ignores":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
try:
    for step in range(1000):
        log.write(f"{step} ")
        packed.write(f"{step} ")
        loss = model(torch.ones(2) / (0 if how == "nan" and step == 2 else 1)).sum()
        loss.backward()
        optimizer.step()
        if step == 2 and how == "raise":
            raise ValueError("bad batch")
        if step == 2 and how != "steps":
            print("waiting", flush=True)
            threading.Event().wait()
finally:
    packed.close()
    torch.save(model.state_dict(), "finally.pt")
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text=TIDY):
        (tmp_path / "train.py").write_text(textwrap.dedent(text))
        return str(tmp_path / "train.py")

    return write


def assert_tidy(folder):
    assert (folder / "log.txt").read_text() == "0 1 2 "
    assert (folder / "atexit").exists() and (folder / "finally.pt").stat().st_size


@contextmanager
def checking(*arguments, **options):
    # A test run in a shell's background would hand down an ignored SIGINT.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [sys.executable, "-m", "tensorstep", "check", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=listen, **options) as check:
        assert check.stdout.readline() == "waiting\n"
        yield check


@pytest.mark.parametrize(
    ("how", "options", "code"), [("raise", (), 3), ("nan", (), 1), ("steps", ("--steps", 3), 0)]
)
def test_check_lets_the_script_clean_up(script, tmp_path, how, options, code):
    assert report("check", script(), *options, "--", how)[0] == code
    assert_tidy(tmp_path)


@pytest.mark.parametrize("how", ["steps", "waits"])
def test_terminate_unwinds_a_paused_script_and_a_waiting_one(script, tmp_path, how):
    with Session(Launch(script(), arguments=[how])) as session:
        run(session, steps=3)
        if how == "waits":
            session.run()
        session.terminate()
        assert session.status.state is State.TERMINATED
    assert_tidy(tmp_path)


@pytest.mark.parametrize(
    ("number", "how", "code"), [(signal.SIGINT, "waits", 130), (signal.SIGTERM, "handles", 0)]
)
def test_a_signal_reaches_the_script(script, tmp_path, number, how, code):
    with checking(script(), "--", how) as check:
        check.send_signal(number)
        assert check.wait(60) == code
    assert_tidy(tmp_path)
    assert (tmp_path / "checkpoint").exists() == (how == "handles")


def test_a_script_that_will_not_end_is_killed_after_the_grace_period(script):
    with checking(script(), "--", "ignores", env={**os.environ, "TENSORSTEP_GRACE": "0.5"}) as check:
        check.terminate()
        assert "cut short by SIGTERM" in check.stdout.read()
    assert check.returncode == 143


def test_a_script_cleans_up_when_tensorstep_is_killed(script, tmp_path):
    with checking(script(), "--record", "run.tstep", "--", "waits") as check:
        check.kill()
        check.stdout.read()  # the script holds the pipe until it has gone
    assert_tidy(tmp_path)
    code, found = report("check", "run.tstep")
    assert (code, found["complete"], "cut short" in found["notes"][0]) == (4, False, True)


def test_a_script_that_swallows_the_end_does_not_train_on(script, tmp_path):
    text = """
        import torch
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(5):
            try:
                model(torch.ones(2) / (step - 1)).sum().backward()
                optimizer.step()
                print("updated", step)
            except SystemExit:
                pass
    """
    done = tensorstep("check", script(text))
    assert (done.returncode, [line for line in done.stdout.splitlines() if "updated" in line]) == (
        1,
        ["updated 0"],
    )


@pytest.mark.cold
def test_a_background_child_outlives_a_clean_end(script, tmp_path):
    text = """
        import subprocess, torch
        torch.nn.Linear(1, 1)(torch.ones(1))
        child = subprocess.Popen(["sleep", "100"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        open("pid", "w").write(str(child.pid))
    """
    assert report("check", script(text))[0] == 0
    child = psutil.Process(int((tmp_path / "pid").read_text()))
    assert child.status() != psutil.STATUS_ZOMBIE
    child.kill()


@pytest.mark.cold
def test_the_script_reads_the_terminal(script):
    ours, theirs = pty.openpty()
    os.write(ours, b"p 6 * 7\nc\n")
    done = tensorstep(
        "check", script("import sys\nprint(sys.stdin.isatty())\nbreakpoint()\npass"), stdin=theirs
    )
    os.close(ours), os.close(theirs)
    assert "True" in done.stdout and "42" in done.stdout, done.stderr


def test_a_crash_is_reported_with_its_python_stack(script):
    path = script("import ctypes\ndef read():\n    ctypes.string_at(0)\nread()")
    code, found = report("check", path)
    error = found["error"]
    assert (code, error["file"], error["line"], "SIGSEGV" in error["message"]) == (3, path, 3, True)
    assert "line 4 in <module>" in error["details"]


def test_the_scripts_own_excepthook_runs(script):
    done = tensorstep("check", script("import sys\nsys.excepthook = lambda *e: print('mine', e[1])\n1 / 0"))
    assert (done.returncode, done.stdout.splitlines()[0]) == (3, "mine division by zero")


def test_output_for_the_window_is_utf8_in_any_locale(script, monkeypatch):
    for name, value in {"LC_ALL": "POSIX", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "executable", os.path.join(sys.prefix, "bin", "python"))
    with Session(Launch(script(f"print({json.dumps('✓')})"))) as session:
        assert run(session).state is State.FINISHED
        session.terminate()
        session.join()
        assert "".join(text for _, text in session.recording.output()) == "✓\n"
