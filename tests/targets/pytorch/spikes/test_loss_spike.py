"""A spike names its corrupt record, traced and at full speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import report, tensorstep
from tensorstep.api import Run
from tensorstep.session.recheck import recheck
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch

SCRIPT = Path(__file__).with_name("corrupt_record.py")
STEP, ROW = divmod(125, 4)
WATCH = ("--watch", "loss_spike", "--keep-going")


@pytest.mark.parametrize("pace", [(), ("--guard",)], ids=["traced", "guarded"])
@pytest.mark.parametrize("way", ["tokens", "by_hand", "accumulation", "scaled", "masked"])
def test_the_corrupt_record_is_named_where_that_can_be_told(way, pace):
    code, found = report("check", SCRIPT, *WATCH, *pace, "--", way)
    (hit,) = found["hits"]
    assert (code, found["complete"], found["notes"]) == (1, True, [])
    assert (hit["step"], hit["pass"]) == (divmod(STEP, 2) if way == "accumulation" else (STEP, 0))
    samples, layers = hit["spike"]["samples"], hit["spike"]["layers"]
    if way == "masked":
        assert samples is None
    else:
        assert [(each["row"], each["index"]) for each in samples] == [(ROW, 125)]
        assert samples[0]["share"] > 0.9
    assert {each["name"] for each in layers} == {"0", "2"}


def test_no_layers_are_judged_when_the_replay_gives_no_gradients(tmp_path):
    hidden = "with torch._C.DisableTorchFunction():\n        output = output * 1\n    "
    text = SCRIPT.read_text().replace('if WAY == "tokens":', hidden + 'if WAY == "tokens":')
    (script := tmp_path / "hidden.py").write_text(text)
    (hit,) = report("check", script, *WATCH, "--guard", "--", "plain")[1]["hits"]
    assert (hit["step"], hit["spike"]["layers"]) == (STEP, None)


def test_the_replay_changes_nothing_and_its_findings_outlive_a_recheck(tmp_path):
    plain = subprocess.run([sys.executable, SCRIPT, "plain"], capture_output=True, text=True, check=True)
    done = tensorstep("check", SCRIPT, *WATCH, "--guard", "--record", tmp_path / "run.tstep", "--", "plain")
    assert plain.stdout in done.stdout + done.stderr
    assert f"row {ROW} of the batch (data set index 125, " in done.stdout
    with Run(tmp_path / "run.tstep") as run:
        assert run.hits[0].spike["samples"][0]["index"] == 125
    with Session(Launch(str(tmp_path / "run.tstep"))) as session:
        session.wait()
        (live,) = session.recording.hits()
        assert recheck(session).hits == 1
        assert session.recording.hits() == [live._replace(actual=pytest.approx(live.actual))]


def test_the_guard_says_once_that_it_shows_no_ops():
    watches = ("--watch", "tensor_all_zero@2/addmm", "--watch", "activation_range:max_min_gt=1e9")
    code, found = report(
        "check", SCRIPT, "--guard", *watches, "--watch", "weight_overflow@typo", "--", "plain"
    )
    assert code == 0
    assert [note.split(",")[0] for note in found["notes"]] == [
        "At full speed",
        "The watchpoint 'weight_overflow@typo' matched no node that ran.",
    ]


def test_the_recommended_set_measures_no_weight_of_a_sound_guarded_step(tmp_path):
    found = report(
        "check", SCRIPT, "--guard", "--recommended", "--record", tmp_path / "run.tstep", "--", "plain"
    )[1]
    assert ([hit["condition"] for hit in found["hits"]], found["notes"]) == (["loss_spike"], [])
    with Session(Launch(str(tmp_path / "run.tstep"))) as session:
        session.wait()
        nodes = session.program.nodes
        assert {nodes[each].role for each in session.recording.rows_at(10)["node"]} == {""}


def test_overflows_are_still_hit_in_every_guarded_step(tmp_path):
    (tmp_path / "train.py").write_text(
        """import torch
model = torch.nn.Linear(2, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(5):
    optimizer.zero_grad()
    (model(torch.ones(1, 2)).sum() * (float("inf") if step >= 2 else 1)).backward()
    optimizer.step()
"""
    )
    watches = ("--watch", "weight_overflow", "--watch", "gradient_exploding", "--keep-going", "--json")
    traced, guarded = (
        json.loads(tensorstep("check", tmp_path / "train.py", *watches, *pace).stdout)["hits"]
        for pace in ((), ("--guard",))
    )
    expected = [(step, name) for step in (2, 3, 4) for name in ("weight.grad", "weight")]
    assert [(each["step"], each["node"]) for each in traced] == expected
    assert {(each["step"], each["node"]) for each in guarded} == set(expected)
