"""PyTorch's op database and scripts for popular libraries. `make test-ecosystem` runs these, and CI does not."""

import os
import re
from pathlib import Path

import pytest

from plain_runs import compare_op_database, printed_both_ways
from support import ROOT, case, report

pytestmark = pytest.mark.timeout(1200)
PYTHON = str(Path(os.environ["ECOSYSTEM"], "bin", "python").absolute())
HEALTHY = sorted(path.name for path in (ROOT.parent / "shared/cases/ecosystem").glob("ok_*.py"))


def fingerprints(lines):
    return re.findall(r"FP \w+ nonfinite=\d+", "\n".join(lines))


def test_every_op_gives_what_it_gives_plainly():
    assert compare_op_database(1, PYTHON) > 1000


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_script_is_watched_to_its_end_and_learns_the_same(name, tmp_path):
    plain, watched = map(
        fingerprints, printed_both_ways(case(f"ecosystem/{name}"), python=PYTHON, cwd=tmp_path)
    )
    assert len(watched) == 1
    assert watched == plain or name == "ok_compile.py"  # it runs eagerly, and so draws other random numbers


def test_the_newer_onnx_exporter_writes_the_same_graph():
    plain, watched = printed_both_ways(Path(__file__).with_name("onnx_export.py"), python=PYTHON)
    assert watched == plain


def test_packed_weights_raise_no_alarm():
    plain, watched = printed_both_ways(case("gpu/packed_weights.py"), "--recommended", python=PYTHON)
    assert watched == plain


@pytest.mark.parametrize(
    ("name", "phase"),
    [("bad_hf_labels.py", "forward"), ("bad_lightning_data.py", "data"), ("bad_peft_half.py", "optimizer")],
)
def test_a_faulty_script_is_caught(name, phase, tmp_path):
    code, found = report("check", case(f"ecosystem/{name}"), "--python", PYTHON, cwd=tmp_path)
    assert (code, found["origin"]["phase"]) == (1, phase)
