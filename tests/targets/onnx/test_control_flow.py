"""Bodies and functions, stepped into."""

import numpy as np
import pytest

from onnx_models import build, countdown, normal, save_inputs
from onnx_runs import assert_matches_plain, node_named, origins, ran
from support import report, run
from tensorstep.queries.node_tensors import node_tensors
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

FUNCTIONS = """g (float[3] x, double[3] d) => (float[3] a, double[3] b, float[3] c) {
    low = Constant<value = float {0.1}>()
    [first] a = local.Shaped<slope = 0.5>(x, low)
    [second] b = local.Twice(d)
    [third] c = local.Shaped(x)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
Shaped <slope> (v, floor) => (r) { [leak] t = LeakyRelu<alpha: float = @slope>(v) u = Clip(t, floor) r = local.Twice(u) }
<domain: "local", opset_import: ["": 18]>
Twice (v) => (r) { [double] r = Add(v, v) }
"""


def test_an_origin_in_a_branch_has_the_pass_of_its_loop(tmp_path):
    code, found = report("check", countdown(tmp_path))
    assert (code, found["origin"]["node"], found["origin"]["pass"]) == (1, "log", 2)
    assert (
        found["origin"]["pass"] == 2
        and "pass 2" in found["origin"]["explanation"]
        and "logs" in found["origin"]["outcome"]
    )


def test_bodies_are_graphs_with_the_names_that_the_file_gives_them(tmp_path):
    graphs = report("info", countdown(tmp_path))[1]["graphs"]
    assert [(each["name"], each["ops"]) for each in graphs] == [
        ("countdown", 5),
        ("pass", 5),
        ("yes", 2),
        ("no", 1),
    ]
    assert [each["name"] for each in graphs[1]["inputs"]] == ["i", "go", "v"]


def test_step_into_over_and_out(tmp_path):
    with Session(Launch(countdown(tmp_path))) as session:

        def step(climb=None):
            status = run(session, ops=1, climb=climb, keep_going=True)
            return session.program.nodes[status.current].name, status.occurrence

        assert [step(), step(), step()] == [("size", 0), ("Identity_0", 0), ("lower", 0)]
        assert [step(0) for _ in range(4)][1:] == [("choose", 0), ("Identity_0", 1), ("lower", 1)]
        assert [step(1), step(0)] == [("loop", 0), ("after", 0)]


@pytest.mark.parametrize("kept", [True, False])
def test_history_values_and_watchpoints_in_each_pass(tmp_path, kept):
    inputs = save_inputs(tmp_path, x=np.float32([2.5, 9]))
    with Session(Launch(countdown(tmp_path), inputs, keep_recent=kept)) as session:
        session.watch(Watchpoint.parse("tensor_too_small:min_lt=0@lower"))
        assert run(session, steps=1).focus.occurrence == 2
        lower = node_named(session, "lower").id
        values = [session.value(Place(0, lower, 0, each)).tolist() for each in range(3)]
        assert values == [[1.5, 8], [0.5, 7], [-0.5, 6]]
        assert session.recording.history(Place(0, lower).port)["max"].tolist() == [8, 7, 6]


def test_an_inner_loop_reads_the_pass_of_the_outer_loop_that_it_is_in(tmp_path):
    text = """g (float x) => (float y) {
        two = Constant<value = int64 {2}>()
        yes = Constant<value = bool {1}>()
        y = Loop(two, yes, x) <body = outer (int64 i, bool go, float v) => (bool on, float w) {
            on = Identity(go)
            [double] d = Add(v, v)
            w = Loop(two, yes, v) <body = inner (int64 j, bool more, float a) => (bool still, float b) {
                still = Identity(more)
                [grow] b = Add(a, d)
            }>
        }>
    }"""
    with ran(build(tmp_path, text), save_inputs(tmp_path, x=np.float32(1))) as session:
        passes = [node_tensors(session.recording, node_named(session, "grow"), 0, each) for each in range(4)]
    shown = [[tensor.reading.stats.max for tensor in each] for each in passes]
    assert shown == [[3, 1, 2], [5, 3, 2], [15, 5, 10], [25, 15, 10]]


def test_a_function_serves_callers_with_other_types_attributes_and_inputs(tmp_path):
    path, inputs = build(tmp_path, FUNCTIONS), {"x": np.float32([-2, 0, 3]), "d": np.float64([1, 2, 3])}
    with ran(path, save_inputs(tmp_path, **inputs)) as session:
        assert_matches_plain(session, path, inputs)
        assert [each.kind for each in session.program.graphs] == ["main", "function", "function"]
        assert session.value(Place(0, node_named(session, "double").id, 0, 1)).tolist() == [2, 4, 6]


def test_scan_backwards_along_an_axis_and_a_nan_in_its_slices(tmp_path):
    text = """g (float[2, 3] x) => (float[2] total, float[2, 3] sums) {
        [root] roots = Sqrt(x)
        zero = Constant<value = float[2] {0, 0}>()
        total, sums = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], body = b (float[2] s, float[2] column) => (float[2] t, float[2] copy) {
                t = Add(s, column) copy = Identity(t) }>(zero, roots)
    }"""
    path = build(tmp_path, text)
    for x, expected in ((np.abs(normal(2, 3)), []), (-np.abs(normal(2, 3)), ["root"])):
        with ran(path, save_inputs(tmp_path, x=x)) as session:
            assert origins(session) == expected
            if not expected:
                assert_matches_plain(session, path, {"x": x})


def test_a_loop_that_never_ends_can_be_paused(tmp_path):
    text = """g (float[2] x) => (float[2] y) {
        y = Loop("", "", x) <body = b (int64 i, bool go, float[2] v) => (bool go, float[2] w) { [spin] w = Neg(v) }>
    }"""
    with Session(Launch(build(tmp_path, text))) as session:
        for _ in range(2):
            run(session, node="spin")
        session.run()
        session.pause()
        status = session.wait()
        assert (status.state, status.reason, status.completed) == (State.PAUSED, "pause", 0)
        assert status.occurrence >= 1


def test_recursion_is_drawn_but_not_run(tmp_path):
    text = """g (float[2] x) => (float[2] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local": 1]> Again (v) => (r) { r = local.Again(v) }"""
    with Session(Launch(build(tmp_path, text))) as session:
        session.wait()
        assert len(session.program.graphs) == 2 and "Again calls itself" in session.info.cannot_run
