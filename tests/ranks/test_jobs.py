"""Real torch.distributed jobs, over gloo."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtCore import Qt

from ranks.launching import ENVIRONMENT, GUILTY_LINE, JOB, free_port, ranks
from support import refusal, report


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    home = tmp_path_factory.mktemp("job")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    done = subprocess.run(
        [*torchrun, "-m", "tensorstep", "check", JOB, "--record", "run/", "--json"],
        env={**os.environ, **ENVIRONMENT, "FAULT": "nan", "TENSORSTEP_HOME": str(home)},
        cwd=home,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.stdout, done.stderr
    return home / "run", json.loads(done.stdout)


def check(fault):
    with ranks("check", JOB, "--json", FAULT=fault) as job:
        said = [each.communicate(timeout=100)[0] for each in job]
    assert said[1] == ""
    return job[0].returncode, json.loads(said[0])


def test_a_nan_that_came_through_ddp_is_traced_to_its_rank(recorded):
    folder, live = recorded
    assert sorted(path.name for path in folder.iterdir()) == ["rank-0.tstep", "rank-1.tstep"]
    assert [(each["rank"], each["step"], each["line"]) for each in live["origins"]] == [(1, 2, GUILTY_LINE)]
    assert (live["error"], live["divergence"], live["steps"]) == (None, None, 3)
    assert report("check", folder) == (1, live)


def test_one_rank_can_be_asked_for(recorded, tmp_path):
    folder, live = recorded
    code, alone = report("check", folder, "--rank", 0)
    assert (code, alone["origin"]["rank"]) == (1, 0) and "another rank" in alone["origin"]["explanation"]
    for rank in (0, 1):
        name, saved = live["origin"]["node"], tmp_path / "value.npy"
        assert report("tensor", folder, name, "--rank", rank, "--step", 2, "-o", saved)[1]["rank"] == rank
        assert np.isinf(np.load(saved)).any() == (rank == 1)
    assert report("info", folder)[1]["ranks"] == [0, 1]
    assert "has no rank 2" in refusal("info", folder, "--rank", 2)


def test_the_window_opens_a_folder_at_the_guilty_rank(recorded, user):
    folder, live = recorded
    selector, banner = user.window.ranks, user.window.banner
    user.open(folder)
    user.until(lambda: selector.currentText() == "Rank 1 · finding")
    user.qtbot.keyClick(selector, Qt.Key.Key_Up)
    user.settle()
    assert selector.isVisible() and user.session.rank == 0
    assert banner.text.text().startswith(f"Rank 1: {live['origin']['headline']}")
    user.click(banner.button)
    user.settle()
    assert (user.session.rank, user.window.shared_cursor.node.name) == (1, live["origin"]["node"])
    user.open("demo")
    assert not selector.isVisible()


def test_a_gradient_left_out_of_the_all_reduce_is_named():
    code, found = check("hand forgets")
    assert (code, found["origin"], found["error"]) == (1, None, None)
    assert (found["divergence"]["node"], found["divergence"]["step"]) == ("2.weight.grad", 3)


def test_one_ranks_exception_is_the_only_failure():
    code, found = check("raise")
    assert (code, found["error"]["rank"], found["origin"], found["divergence"]) == (3, 1, None, None)
    assert "out of data" in found["error"]["message"]
