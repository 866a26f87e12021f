from dataclasses import replace
from pathlib import Path

import pytest

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.session.watchpoint_file import MAX_BYTES, load_watchpoints, save_watchpoints
from tensorstep.watch.recommended import recommended
from tensorstep.watch.rules import Rule
from tensorstep.watch.watchpoint import Watchpoint

SAMPLE = Path(__file__).with_name("watchpoints_format_1.toml")
OVERFLOW = '[[watchpoint]]\ncondition = "tensor_overflow"\n'


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_format_1_still_loads(tmp_path, encoding, newline):
    path = tmp_path / "set.toml"
    path.write_text(SAMPLE.read_text(), encoding, newline=newline)
    rules = [Rule(ops=frozenset(["Relu"])), Rule(False, glob="network/conv1/*")]
    assert load_watchpoints(path) == [
        Watchpoint.parse("gradient_vanishing:abs_mean_lt=1e-9@network/conv*"),
        replace(Watchpoint.parse("tensor_too_large:max_gt=1000"), enabled=False),
        Watchpoint.create("tensor_all_zero", {"zero_percentage_ge": 95}, rules),
    ]


def test_one_name_needs_no_list(tmp_path):
    (tmp_path / "set.toml").write_text(OVERFLOW + "rules = [{ops = 'Relu'}]")
    assert load_watchpoints(tmp_path / "set.toml")[0].rules == (Rule(ops=frozenset(["Relu"])),)


def test_what_is_saved_loads_as_it_was(tmp_path):
    odd = Rule(graph="é", nodes=frozenset(['a"\n[[watchpoint]]', "b\\"]))
    watchpoints = [
        *recommended(Program()),
        *load_watchpoints(SAMPLE),
        *(Watchpoint.create("breakpoint", rules=rules) for rules in ([odd], [], [Rule()], [Rule(False)])),
    ]
    save_watchpoints(watchpoints, tmp_path / "set.toml")
    assert load_watchpoints(tmp_path / "set.toml") == watchpoints


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("format = 2\nnew = 1", "format 2.*upgrade"),
        ("format = true", "whole number"),
        ("", "has 0"),
        ("[watchpoint]", "double brackets"),
        ("[[watchpoints]]", "did you mean watchpoint"),
        ("[[watchpoint]]\nmax_gt = 1", "needs a line such as condition"),
        (OVERFLOW + OVERFLOW.replace("flow", "flw"), "watchpoint 2.*did you mean tensor_overflow"),
        (OVERFLOW + "enable = false", "did you mean enabled"),
        (OVERFLOW + 'enabled = "no"', "true or false"),
        (OVERFLOW + "rules = [{role = 'weights'}]", "one of weight"),
        (OVERFLOW + "rules = [{ops = [1]}]", "list of names"),
        (OVERFLOW + "rules = [{nodes = []}]", "list of names"),
        (OVERFLOW + "glob = ''", "a name or a pattern"),
        (OVERFLOW + "glob = 'a'\nrules = []", "not both"),
        ('[[watchpoint]]\ncondition = "tensor_too_large"\nmax_gt = nan', "finite"),
        ('[[watchpoint]]\ncondition = "tensor_too_large"\nmax_gt = 0,5', "line 3"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * (MAX_BYTES + 1), "2 MiB", id="large"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, complaint):
    (tmp_path / "set.toml").write_text(text)
    with pytest.raises(TensorstepError, match=f"set.toml.*{complaint}"):
        load_watchpoints(tmp_path / "set.toml")
