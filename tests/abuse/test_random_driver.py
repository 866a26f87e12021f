"""The window outlives a user who presses anything. docs/architecture.md says how to run it for longer."""

import contextlib
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from support import ROOT

ACTIONS = int(os.environ.get("RANDOM_USER_ACTIONS", 150))
FIRST_SEED = int(os.environ.get("RANDOM_USER_SEED", 0))
BATCH = min(ACTIONS, 1000)
_FOLDERS = ["HOME", "TMPDIR", "TEMP", "TMP", "TENSORSTEP_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"]


def drive(seed, actions, folder):
    """The exit code, and the processes that were left. It runs apart, so that a crash is reported too."""
    (home := folder / "home").mkdir()
    search = os.pathsep.join(str(ROOT / each) for each in ("tests", "app"))
    variables = {**os.environ, **dict.fromkeys(_FOLDERS, str(home)), "PYTHONPATH": search, "PYTHONUTF8": "1"}
    command = [sys.executable, Path(__file__).with_name("random_user.py"), str(seed), str(actions)]
    with open(folder / "actions.log", "wb") as out, open(folder / "faults.log", "wb") as err:
        driver = psutil.Popen(command, cwd=folder, env=variables, stdout=out, stderr=err)
    started = set()
    try:
        while driver.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired, subprocess.TimeoutExpired):
                started.update(driver.children(recursive=True))
                driver.wait(0.2)
    finally:
        left = [each for each in (driver, *started) if each.is_running()]
        for each in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    return driver.wait(), left


@pytest.mark.timeout(200 + BATCH)
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + -(-ACTIONS // BATCH)))
@pytest.mark.cold
def test_any_order_of_actions_on_every_kind_of_target(seed, tmp_path):
    if not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    try:
        code, left = drive(seed, BATCH, tmp_path)
    finally:
        actions, faults = ((tmp_path / f"{name}.log").read_text("utf-8") for name in ("actions", "faults"))
        print(f"RANDOM_USER_SEED={seed} RANDOM_USER_ACTIONS={BATCH}; all actions are in {tmp_path}")
        print(*actions.splitlines()[-25:], faults, sep="\n")
    assert (code, left, faults) == (0, [], "")
    assert actions.splitlines()[-1].startswith("finished")
