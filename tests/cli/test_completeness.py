"""A run that was not fully watched is never called clean, and nothing that was stored is lost."""

import sys

import pytest

from support import find_node, refusal, report, run, tensorstep
from tensorstep.api import Run, TensorstepError
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.system.log import log_path
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch
from tensorstep.wire.ranks import as_rank, ranks_on_this_machine

TOO_DEEP = """
import torch
model = torch.nn.Linear(1, 1)
for _ in range(105):
    model = torch.nn.Sequential(model)
model(torch.ones(1))
"""


def test_an_internal_error_is_logged_and_leaves_the_run_incomplete(tmp_path):
    (script := tmp_path / "deep.py").write_text(TOO_DEEP)
    done = tensorstep("check", script, "--record", tmp_path / "run.tstep")
    assert (done.returncode, "Nothing found" in done.stdout, "Cannot tell" in done.stdout) == (4, False, True)
    assert "scopes" in done.stdout and "Traceback" in log_path().read_text()
    code, found = report("check", tmp_path / "run.tstep")
    assert (code, found["complete"]) == (4, False)
    with Run(tmp_path / "run.tstep") as recorded:
        assert (recorded.complete, recorded.notes) == (False, found["notes"])


def test_a_run_that_was_stopped_on_purpose_is_complete(tmp_path):
    assert report("check", "demo", "--steps", 2, "--record", tmp_path / "run.tstep")[1]["complete"]
    assert report("check", tmp_path / "run.tstep") == (0, report("check", "demo", "--steps", 2)[1])


def test_a_request_that_fails_in_the_agent_gets_an_error_and_the_run_stays_paused():
    with Session(Launch("demo")) as session:
        run(session, steps=1)
        with pytest.raises(TensorstepError, match="error of its own"):
            session.call("view", place=[0])
        assert (session.status.state, "Traceback" in log_path().read_text()) == (State.PAUSED, True)
        assert session.value(Place(0, find_node(session.program, "loss/loss").id)).size == 1
        assert run(session, steps=1).completed == 2


def test_values_that_were_only_partly_saved_are_pointed_out(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorstep.session.session._SECONDS_FOR_RECENT_VALUES", 0)
    with Run("demo") as live:
        live.run(steps=2)
        live.save(tmp_path / "run.tstep")
    assert "only partly saved" in report("check", tmp_path / "run.tstep")[1]["notes"][0]


def test_an_old_recording_gives_way_only_to_a_run_that_began(tmp_path):
    old, script = tmp_path / "old.tstep", tmp_path / "train.py"
    report("check", "demo", "--steps", 2, "--record", old)
    before = old.read_bytes()
    script.write_text("for x in")
    refusal("check", script, "--record", old)
    script.write_text("import a_package_that_is_missing")
    refusal("check", script, "--record", old, "--python", tmp_path / "nowhere")
    refusal("check", "demo", "--record", old, "--watch", "tensor_overflow@nothing")
    assert report("check", script, "--record", old, "--python", sys.executable)[0] == 3
    assert old.read_bytes() == before
    report("check", "demo", "--steps", 3, "--record", old)
    assert report("check", old)[1]["steps"] == 3


def test_slurms_tasks_are_ranks_but_its_batch_script_is_not(monkeypatch):
    for name, value in {"PROCID": "0", "NTASKS": "4", "JOB_ID": "7", "JOB_NODELIST": "n[1-2]"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert as_rank(Launch()) == Launch()
    for name, value in {"PROCID": "3", "STEP_ID": "0", "GTIDS": "2,3"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    launch = as_rank(Launch())
    assert (launch.rank, launch.ranks, list(ranks_on_this_machine(launch))) == (3, 4, [2, 3])
