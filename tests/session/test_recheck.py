"""The oracle is the agent, which judges each tensor as it is made."""

from dataclasses import replace

import pytest

from support import case, run
from tensorstep.session.recheck import recheck
from tensorstep.session.session import Session
from tensorstep.watch.conditions import CONDITIONS, RANGE_END, RANGE_START
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Launch

NARROW = f"tensor_range:range_percentage_gt=10,{RANGE_START}=0.1,{RANGE_END}=0.9@network/fc1"


def every_parameter():
    for condition in CONDITIONS.values():
        if not condition.parameters:
            yield Watchpoint.create(condition.id)
        for each in condition.parameters:
            if not each.supports:
                yield Watchpoint.create(condition.id, {each.name: 0.05})
            for start, end in [(-1, 0), (-0.9, 0.9), (0.1, 3)] if each.supports else []:
                yield Watchpoint.create(condition.id, {each.name: 60, RANGE_START: start, RANGE_END: end})


def ran(launch, steps, watchpoints=(), record=None):
    session = Session(launch, record)
    session.wait()
    session.watchpoints.add_missing(watchpoints)
    run(session, steps=steps, keep_going=True)
    return session


@pytest.mark.parametrize(("target", "steps"), [("demo:nan", 6), ("onnx/nan.onnx", 1)])
def test_recheck_finds_what_a_watched_run_finds(target, steps):
    launch = Launch(target if target.startswith("demo") else case(target))
    with ran(launch, steps, every_parameter()) as live, ran(launch, steps) as later:
        later.watchpoints.add_missing(every_parameter())
        assert later.hits_outdated
        outcome = recheck(later)
        expected = live.recording.hits()
        assert any(hit.error for hit in expected)
        assert outcome == (len(expected), 0, 0)
        assert sorted(later.recording.hits()) == sorted(expected)
        assert not later.hits_outdated


def test_a_light_run_keeps_its_hits_and_says_what_it_lacks():
    launch = Launch("demo:nan", full_stats=False, keep_recent=False)
    with ran(launch, 6, [Watchpoint.parse("tensor_too_large:max_gt=3@data")]) as session:
        before = session.recording.hits()
        assert recheck(session) == (len(before), 0, 0)
        assert session.recording.hits() == before
        session.watch(Watchpoint.parse("tensor_all_zero@network/conv1/Relu"))  # in both graphs
        assert "nothing of 2 watched nodes" in recheck(session).text


def test_a_saved_run_without_values_counts_what_it_cannot_check(tmp_path):
    path = tmp_path / "run.tstep"
    with ran(Launch("demo", keep_recent=False, budget=0), 3, [Watchpoint.parse(NARROW)], path) as session:
        before = session.recording.hits()
    with Session(Launch(str(path))) as saved:
        saved.wait()
        recheck(saved)
        assert saved.recording.hits() == before != []
        [narrow] = saved.watchpoints
        saved.watchpoints.update(replace(narrow, parameters=narrow.parameters | {RANGE_END: 0.8}))
        assert recheck(saved).not_checkable >= len(before)
        saved.watchpoints.update(replace(narrow, enabled=False))
        assert recheck(saved) == (0, 0, 0)
