import contextlib
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import case
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Graph, Node, Program, TensorSpec
from tensorstep.graph.outline import Outline
from tensorstep.watch import stats
from tensorstep.watch.conditions import CONDITIONS
from tensorstep.watch.rules import covers, ticked
from tensorstep.watch.watchpoint import Watchpoint


def judge(watchpoint, now, before=None):
    summary = stats.array_stats(now)
    if before is not None:
        summary = summary._replace(**stats.array_change(now, before)._asdict())
    return watchpoint.judge(summary, partial(stats.count_in_range, now))


def test_agrees_with_mindspores_checker():
    answers = json.loads(Path(case("watchpoint_answers.json")).read_text())
    for each in answers["cases"]:
        watchpoint, step = Watchpoint.create(each["condition"], each["params"]), each["iteration"]
        if watchpoint.condition.initial_only:
            continue  # a dump has no moment before its first step, so that checker never fired it
        for name, steps in answers["tensors"].items():
            values = [None if row is None else np.array([*map(float, row)], np.float32) for row in steps]
            if values[step] is None:
                continue
            verdict = judge(watchpoint, values[step], values[0] if step else None)
            expected = each["reported"].get(name)
            if step and watchpoint.condition.compares_steps and name in ("prev_nan", "resized"):
                assert verdict.error in (stats.PREVIOUS_NOT_FINITE, stats.PREVIOUS_RESIZED)
            elif expected is None:
                assert verdict is None, (each, name)
            else:
                assert verdict.error == expected.get("error", 0), (each, name)
                if "actual" in expected:
                    assert verdict.actual == pytest.approx(expected["actual"], rel=1e-12)


@pytest.mark.parametrize(
    ("text", "hit"),
    [
        ("tensor_too_large:max_gt=3", False),
        ("tensor_too_large:max_gt=2.9", True),
        (" Tensor_All_Zero : zero_percentage_ge = 25 ", True),
        ("tensor_too_small:min_lt=-2", False),
        ("tensor_range:range_percentage_gt=49,range_start_inclusive=0,range_end_inclusive=1", True),
        ("tensor_overflow", False),
        ("breakpoint", True),
    ],
)
def test_limits_are_strict_except_ge(text, hit):
    assert (judge(Watchpoint.parse(text), np.array([1.0, -2, 3, 0])) is not None) == hit


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("tensor_overflw", "did you mean tensor_overflow"),
        ("tensor_too_large", "needs one of abs_mean_gt"),
        ("tensor_too_large:max_gt=1,min_gt=2", "not both"),
        ("tensor_too_large:max_gt=nan", "finite"),
        ("tensor_too_large:max_gt=1,5", "decimals take a point"),
        ("tensor_all_zero:zero_percentage_ge=101", "from 0 to 100"),
        ("tensor_range:range_percentage_lt=5", "needs both"),
        ("tensor_range:max_min_lt=0", "above 0"),
        ("tensor_range:max_min_gt=1,range_end_inclusive=2", "does not go with"),
        ("tensor_overflow:x=1", "takes none"),
    ],
)
def test_bad_watchpoints_are_explained(text, complaint):
    with pytest.raises(TensorstepError, match=complaint):
        Watchpoint.parse(text)


@given(
    st.lists(st.sampled_from([*CONDITIONS, "max_gt", "1e999", *":=,@"]) | st.text(max_size=3)).map("".join)
)
def test_any_text_parses_or_is_refused(text):
    with contextlib.suppress(TensorstepError):
        watchpoint = Watchpoint.parse(text)
        assert Watchpoint.from_json(json.loads(json.dumps(watchpoint.to_json()))) == watchpoint


@given(st.lists(st.tuples(st.integers(0, 1000), st.booleans()), max_size=8))
def test_rules_cover_what_ticking_each_leaf_would(clicks):
    program = Program()
    for graph in (program.add_graph(Graph("train")), program.add_graph(Graph("eval"))):
        for scope in ((), ("a",), ("a", "b"), ("ab",)):
            for _ in range(5 if scope == ("a",) else 2):
                program.add(Node("", "Add", graph=graph, scope=scope, outputs=(TensorSpec(),)))
    outline, rules, expected = Outline(program), (), set()
    for number, include in clicks:
        item = outline.items[number % len(outline.items)]
        rules, leaves = ticked(rules, outline, item, include), set(outline.leaves[item.first : item.last])
        expected = expected | leaves if include else expected - leaves
    assert {node.id for node in program.nodes if covers(rules, node, program)} == expected
