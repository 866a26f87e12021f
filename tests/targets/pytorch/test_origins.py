"""Each faulty script marks its guilty line with the step, phase and op that must be named."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import case, report, tensorstep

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
BATCHED = {**os.environ, "TENSORSTEP_BATCH_ON_CPU": "1"}


def place(origin):
    return origin and [origin[key] for key in ("step", "phase", "op", "line")]


def marked(script):
    ((line, text),) = [
        each for each in enumerate(script.read_text().splitlines(), 1) if "# origin:" in each[1]
    ]
    step, phase, op = text.partition("# origin:")[2].split()
    return [int(step), phase, op, line]


@pytest.mark.parametrize(
    "script",
    [*FAULTY, pytest.param(FAULTY[0], marks=pytest.mark.cold, id="cold")],
    ids=lambda path: path.stem,
)
def test_the_guilty_line_is_named(script):
    code, found = report("check", script)
    assert (code, place(found["origin"]), found["notes"]) == (1, marked(script), [])
    assert found["origin"]["file"] == str(script)


@pytest.mark.parametrize(("name", "stats"), [("log_in_place", "light"), ("foreach_adam_half", "full")])
def test_reading_flags_in_batches_names_the_same_line(name, stats):
    script = SCRIPTS / f"{name}.py"
    assert place(report("check", script, "--stats", stats, env=BATCHED)[1]["origin"]) == marked(script)


def test_no_shared_case_is_left_out():
    expected = json.loads(Path(case("pytorch/expected.json")).read_text())
    assert sorted(path.name for path in Path(case("pytorch")).glob("*.py")) == SHARED == sorted(expected)


@pytest.mark.parametrize("name", SHARED)
def test_shared_case(name):
    expected = json.loads(Path(case("pytorch/expected.json")).read_text())[name]
    code, found = report("check", case(f"pytorch/{name}"))
    assert (code, place(found["origin"])) == ((0, None) if expected["healthy"] else (1, place(expected)))
    assert found["origin"] or found["absorbed"]


@pytest.mark.parametrize(("name", "stats"), [("healthy_features", "full"), ("healthy_transformers", "light")])
def test_a_healthy_script_raises_no_alarm_and_gives_the_same_bits(name, stats):
    script = SCRIPTS / f"{name}.py"
    plain = subprocess.run(
        [sys.executable, "-W", "ignore", script], capture_output=True, text=True, check=True
    )
    debugged = tensorstep("check", script, "--stats", stats)
    *printed, verdict = debugged.stdout.splitlines()
    assert (printed, debugged.returncode) == (plain.stdout.splitlines(), 0), debugged.stderr
    assert verdict.startswith("Nothing found")
