"""The warm Python, against the real one."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from warm_python import COLD_PYTHON

SURROUNDINGS = """
import atexit, os, sys, threading
print(__name__, sys.argv, sys.path, os.getcwd(), os.environ["WORD"], input(), "torch" in sys.modules)
threading.Timer(0.01, print, ["thread"]).start()
atexit.register(print, "at exit", file=sys.stderr)
left_open = open("left_open.txt", "w")
left_open.write("whole")
"""
WAITING = "import torch, os; print(os.getpid(), flush=True); input()"


@pytest.fixture(autouse=True)
def only_where_it_is_used():
    if sys.executable == COLD_PYTHON:
        pytest.skip("this run uses the real interpreter")


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        (["train.py"], ""),
        (["-u", "-m", "train"], "sys.exit(7)"),
        (["train.py"], "sys.exit('no data')"),
        (["train.py"], "1 / 0"),
        (["train.py"], "raise KeyboardInterrupt"),
        (["-W", "error::UserWarning", "train.py"], "import warnings; warnings.warn('old')"),
    ],
)
def test_it_runs_and_ends_as_python_does(tmp_path, command, ending):
    (tmp_path / "train.py").write_text(SURROUNDINGS + ending)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; print('customized', sys.argv, sys.path)")

    def outcome(python):
        done = subprocess.run(
            [python, *command, "a b"],
            cwd=tmp_path,
            env=os.environ | {"WORD": "here", "PYTHONPATH": str(tmp_path / "site")},
            input="typed\n",
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout, done.stderr, (tmp_path / "left_open.txt").read_text()

    assert outcome(sys.executable) == outcome(COLD_PYTHON)


def test_each_launch_has_its_own_random_numbers():
    code = "import torch, numpy, random; print(torch.rand(4).tolist(), numpy.random.rand(), random.random(), sep='|')"
    first, second = (subprocess.check_output([sys.executable, "-c", code]).split(b"|") for _ in range(2))
    assert [one == other for one, other in zip(first, second)] == [False] * 3


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_the_leak_check_sees_a_child_for_as_long_as_it_lives(name):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WAITING], **pipes) as stand_in:
        child = psutil.Process(int(stand_in.stdout.readline()))
        assert child.pid != stand_in.pid
        assert psutil.Process(stand_in.pid) in psutil.Process().children()
        stand_in.send_signal(signal.Signals[name])
        assert stand_in.wait(10) == -signal.Signals[name]
        assert psutil.wait_procs([child], 10)[1] == []
