"""Each shared faulty script gets its kind on an accepted line. Its look-alike and its cure get nothing."""

import json
from pathlib import Path

import pytest

from diagnosing import diagnosed, kinds_and_lines
from support import case

pytest.importorskip("torch")


@pytest.mark.parametrize("guard", [False, True], ids=["traced", "guarded"])
@pytest.mark.long
def test_faults_are_named_and_look_alikes_left_alone(guard):
    folder = Path(case("silent"))
    expected = json.loads((folder / "expected.json").read_text())
    results = diagnosed([folder / name for name in expected], guard=guard)
    assert len(results) == 32
    for script, result in results.items():
        answer = expected[script.name]
        assert kinds_and_lines(result) in ([[(answer["kind"], line)] for line in answer["lines"]] or [[]]), (
            script
        )


@pytest.mark.long
def test_cures_are_left_alone(tmp_path):
    for name, repairs in json.loads(Path(case("silent/repairs.json")).read_text()).items():
        text = Path(case(f"silent/{name}")).read_text()
        for old, new in repairs:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / name).write_text(text)
    results = diagnosed(sorted(tmp_path.glob("*.py")), guard=True)
    assert {
        script.name: found for script, result in results.items() if (found := kinds_and_lines(result))
    } == {}
