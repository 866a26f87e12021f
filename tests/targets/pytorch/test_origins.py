"""Each faulty script marks its guilty line with the step, phase and op that must be named."""

import json
import os
from importlib.metadata import version
from pathlib import Path

import pytest

from ranks.launching import ranks
from support import case, report

SCRIPTS = Path(__file__).with_name("scripts")
FAULTY = sorted(path for path in SCRIPTS.glob("*.py") if "# origin:" in path.read_text())
# Named here, so that each shows as skipped where the shared folder is absent.
SHARED = [
    "bwd_custom_function.py",
    "bwd_sqrt_zero_distance.py",
    "data_missing_value.py",
    "fwd_div_by_peak.py",
    "fwd_exp_hidden_by_clamp.py",
    "fwd_masked_softmax_row.py",
    "ok_causal_mask.py",
    "ok_gradscaler_skips.py",
    "opt_adam_fp16_eps.py",
]
BOTH_WAYS = pytest.mark.parametrize("batched", [False, True], ids=["cpu", "device"])
NEEDS_RECENT_TORCH = pytest.mark.skipif(
    version("torch").startswith("2.3."), reason="PyTorch 2.3 cannot run this script even plainly"
)


def environment(batched):
    return {**os.environ, "TENSORSTEP_BATCH_ON_CPU": "1" if batched else ""}


def place(origin):
    return origin and [origin[key] for key in ("step", "phase", "op", "line")]


def marked(script):
    ((line, text),) = [
        each for each in enumerate(script.read_text().splitlines(), 1) if "# origin:" in each[1]
    ]
    step, phase, op = text.partition("# origin:")[2].split()
    return [int(step), phase, op, line]


def origins_without_paths(found):
    """Autograd copies a gradient that a waiting op still refers to, which adds a node to the path."""
    return [{**each, "path": None} for each in found["origins"]]


def guilty(script):
    lines = enumerate(script.read_text().splitlines(), 1)
    return {(line, text.partition("# guilty: ")[2]) for line, text in lines if "# guilty: " in text}


@BOTH_WAYS
@pytest.mark.parametrize(
    "script",
    [*FAULTY, pytest.param(FAULTY[0], marks=pytest.mark.cold, id="cold")],
    ids=lambda path: path.stem,
)
def test_the_guilty_line_is_named(script, batched):
    if marked(script)[2].startswith("numpy."):
        pytest.importorskip("numpy", minversion="2")
    code, found = report("check", script, env=environment(batched))
    assert (code, place(found["origin"]), found["notes"]) == (1, marked(script), [])
    assert found["origin"]["file"] == str(script)


@NEEDS_RECENT_TORCH
def test_faults_are_found_alike_on_the_cpu_and_on_a_device():
    script = SCRIPTS / "many_faults.py"
    on_cpu, *on_device = (
        report("check", script, "--keep-going", "--stats", stats, env=environment(batched))[1]
        for stats, batched in (("light", False), ("light", True), ("full", True))
    )
    assert {(each["line"], each["op"]) for each in on_cpu["origins"]} == guilty(script)
    assert "middle/root/log2" in " ".join(each["node"] for each in on_cpu["origins"])
    for found in on_device:
        assert (origins_without_paths(found), found["notes"]) == (origins_without_paths(on_cpu), [])


@NEEDS_RECENT_TORCH
@pytest.mark.parametrize("fault", ["", "1"], ids=["healthy", "faulty"])
def test_sharded_models_are_watched_through_their_shards(fault):
    script = SCRIPTS / "sharded_training.py"
    with ranks("check", script, "--json", "--keep-going", FAULT=fault) as job:
        said = [each.communicate(timeout=100)[0] for each in job]
    found = json.loads(said[0])
    expected = {(1, *each) for each in guilty(script) if fault}
    assert {(each["rank"], each["line"], each["op"]) for each in found["origins"]} == expected
    assert (job[0].returncode, found["steps"], found["divergence"]) == (len(fault), 9, None)


def test_no_shared_case_is_left_out():
    expected = json.loads(Path(case("pytorch/expected.json")).read_text())
    assert sorted(path.name for path in Path(case("pytorch")).glob("*.py")) == SHARED == sorted(expected)


@BOTH_WAYS
@pytest.mark.parametrize("name", SHARED)
@pytest.mark.long
def test_shared_case(name, batched):
    expected = json.loads(Path(case("pytorch/expected.json")).read_text())[name]
    code, found = report("check", case(f"pytorch/{name}"), env=environment(batched))
    assert (code, place(found["origin"])) == ((0, None) if expected["healthy"] else (1, place(expected)))
    assert found["origin"] or found["absorbed"]
