"""Twenty kinds of fault from public reports."""

import ast
from pathlib import Path

import pytest

from support import report

pytest.importorskip("torch")

SCRIPT = Path(__file__).with_name("reported_faults.py")
TEXT = SCRIPT.read_text()
FAULTS = {each.name: each for each in ast.parse(TEXT).body if getattr(each, "name", "train") != "train"}


def marked(name, mark):
    lines = range(FAULTS[name].lineno, FAULTS[name].end_lineno + 1)
    return {line for line in lines if mark in TEXT.splitlines()[line - 1].partition("#")[2].split()}


@pytest.mark.parametrize("name", FAULTS)
def test_the_place_and_a_line_to_change_are_named(name):
    code, found = report("check", SCRIPT, "--", name)
    origin = found["origin"]
    assert (code, found["notes"]) == (1, [])
    assert origin["line"] in marked(name, "born"), origin["headline"]
    assert marked(name, "change") & {origin["line"], *(link["line"] for link in origin["why"])}, origin["why"]
