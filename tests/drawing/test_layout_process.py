import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.errors import TensorstepError
from tensorstep.system.log import log_path
from tensorstep.system.subprocesses import helper_command

EASY = "digraph { a -> b [id=e, dir=none] }"
_random = random.Random(0)
ENDLESS = (
    "digraph {" + "".join(f"{_random.randrange(900)}->{_random.randrange(900)};" for _ in range(9000)) + "}"
)


def test_an_overrun_is_killed_and_the_next_request_is_served():
    with closing(LayoutProcess(timeout=0.2)) as layouts:
        assert layouts.run(ENDLESS) is None
        layouts.timeout = 60
        assert layouts.run(ENDLESS) is None
        assert layouts.run("digraph {{{") is None
        assert set(layouts.run(EASY)["nodes"]) == {"a", "b"}


@pytest.mark.cold
def test_close_unblocks_a_caller_in_mid_layout():
    with ThreadPoolExecutor(1) as pool, closing(LayoutProcess(timeout=100)) as layouts:
        layouts.run(EASY)
        child = psutil.Process(layouts._child.pid)
        idle = child.cpu_times().user
        waiting = pool.submit(layouts.run, ENDLESS)
        while child.cpu_times().user < idle + 0.05:
            assert not waiting.done()
        layouts.close()
        with pytest.raises(TensorstepError):
            waiting.result(10)


def test_a_child_that_died_while_idle_is_replaced():
    with closing(LayoutProcess(timeout=60)) as layouts:
        layouts._child.kill()
        layouts._child.wait()
        assert "e" in layouts.run(EASY)["edges"]


@pytest.mark.cold
def test_errors_and_crashes_reach_the_log_and_overruns_do_not():
    with closing(LayoutProcess(timeout=0.2)) as layouts:
        assert layouts.run(ENDLESS) is None and not log_path().exists()
        layouts.timeout = 60
        assert layouts.run("digraph {{{") is None
        assert "syntax error" in log_path().read_text()
        layouts._child.send_signal(signal.SIGSEGV)
        layouts._child.wait()
        assert layouts.run(EASY)
        assert "Segmentation fault" in log_path().read_text()


def test_the_child_exits_when_its_parent_lets_go():
    assert subprocess.run(helper_command("layout"), input=b"", timeout=60).returncode == 0


def test_starting_it_imports_nothing_heavy():
    code = "import sys, tensorstep.drawing.layout_process; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pygraphviz", "PySide6"} & set(modules.split())
