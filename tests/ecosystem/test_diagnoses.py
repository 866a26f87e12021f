"""Diagnoses and the recommended watchpoints on popular libraries: quiet on ordinary use, and right on planted faults."""

import os
import re
from pathlib import Path

import pytest

from diagnosing import diagnosed, kinds_and_lines
from support import ROOT, case

pytestmark = pytest.mark.timeout(1200)
PYTHON = str(Path(os.environ["ECOSYSTEM"], "bin", "python").absolute())
PROGRAMS = Path(__file__).with_name("library_programs.py")
TEXT = PROGRAMS.read_text()


@pytest.mark.parametrize("guard", [False, True], ids=["traced", "guarded"])
def test_library_programs(guard, tmp_path):
    names = re.findall(r"^def (\w+)\(\):", TEXT, re.MULTILINE)
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "app")}
    programs = [f"{PROGRAMS}:{name}" for name in names]
    results = dict(
        zip(
            names,
            diagnosed(
                programs, guard=guard, watches=True, python=PYTHON, cwd=tmp_path, env=environment
            ).values(),
        )
    )
    healthy = {name: each for name, each in results.items() if name.startswith("ok_")}
    assert len(healthy) >= 20
    assert {
        name: found for name, each in healthy.items() if (found := [*kinds_and_lines(each), *each["hits"]])
    } == {}
    guilty = [
        [(found[1], number)]
        for number, line in enumerate(TEXT.splitlines(), 1)
        if (found := re.search(r"# guilty: ([a-z-]+)$", line))
    ]
    assert [kinds_and_lines(each) for name, each in results.items() if name not in healthy] == guilty


def test_the_recommended_watchpoints_are_quiet_on_the_shared_healthy_scripts():
    scripts = [
        each for folder in ("silent", "pytorch", "causes") for each in Path(case(folder)).glob("ok_*.py")
    ]
    results = diagnosed(scripts, watches=True)
    assert {script.name: each for script, each in results.items() if each["hits"] or each["diagnoses"]} == {}
