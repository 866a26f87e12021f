"""An op that runs twice in a step shows, for each run, the tensors that this run read."""

import numpy as np
import pytest

from support import find_node, run, tensorstep
from tensorstep.queries.node_tensors import node_tensors
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch

pytest.importorskip("torch")

TWICE = """\
import torch

layer = torch.nn.Linear(2, 1, bias=False)
torch.nn.init.ones_(layer.weight)
optimizer = torch.optim.SGD(layer.parameters(), 0.1)
batches = torch.ones(3, 2), torch.tensor([[2.0, 2], [0, 0], [3, 3]]), torch.full((3, 2), 5.0)
first, second, _ = [layer(batch) for batch in batches]
quotient = first / second
layer(batches[2])
quotient.sum().backward()
optimizer.step()
"""
FIRST, SECOND = [[2], [2], [2]], [[4], [0], [6]]

CHANGING = """\
import torch

layer = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(layer.parameters(), 0.1, momentum=0.5)
last = torch.zeros(1, 1)
for step in range(4):
    results = [layer(torch.full((1, 1), float(step + n)) if n else last.cos()) for n in range(3)]
    loss = torch.atan2(results[step % 3], results[0]) + torch.maximum(last, results[2])
    last = results[1].detach()
    optimizer.zero_grad()
    loss.sum().backward()
    optimizer.step()
"""
ORACLES = {"atan2": np.arctan2, "maximum": np.maximum, "cos": np.cos, "addmm": lambda b, x, w: b + x @ w}


def rows_of(panel, title):
    tree = panel.rows
    section = next(
        item for n in range(tree.topLevelItemCount()) if (item := tree.topLevelItem(n)).text(0) == title
    )
    return [section.child(n) for n in range(section.childCount())]


@pytest.mark.parametrize("stats", ["light", "full"])
@pytest.mark.parametrize("reopened", [False, True], ids=["live", "reopened"])
def test_the_window_shows_the_passes_that_a_division_read(user, tmp_path, stats, reopened):
    script, window = tmp_path / "twice.py", user.window
    script.write_text(TWICE)
    if reopened:
        tensorstep("check", script, "--stats", stats, "--record", tmp_path / "twice.tstep")
        user.open(tmp_path / "twice.tstep")
    else:
        window.session_model.open(Launch(str(script), full_stats=stats == "full"))
        user.settle()
        user.press("continue")
    buttons = window.banner.button_row.inputs
    user.until(buttons[1].isVisible)
    assert [button.text() for button in buttons[:2]] == ["mm: 3×1", "mm, pass 1: 1 zero"]
    user.until(lambda: len(window.history.model.rows) == 3)
    assert [row.reading.stats.max for row in window.history.model.rows[1:]] == [2, 6]
    user.until(lambda: rows_of(window.node, "Inputs")[2].text(1).endswith("mm, pass 1"))
    for button, expected in zip(buttons, (FIRST, SECOND)):
        user.click(button)
        user.settle()
        assert user.session.value(window.tabs.tensor.shown_tensor.place).tolist() == expected


@pytest.mark.parametrize("batched", ["", "1"], ids=["at once", "batched"])
def test_each_run_gives_its_result_from_the_inputs_that_are_shown(tmp_path, monkeypatch, batched):
    monkeypatch.setenv("TENSORSTEP_BATCH_ON_CPU", batched)
    (script := tmp_path / "changing.py").write_text(CHANGING)
    with Session(Launch(str(script))) as session:
        run(session)
        session.save(tmp_path / "changing.tstep")
    checked = 0
    with Session(Launch(str(tmp_path / "changing.tstep"))) as session:
        session.wait()
        recording = session.recording
        for reading in (recording.reading_of(row) for rows in recording.row_blocks() for row in rows):
            place, node = reading.place, session.program.nodes[reading.place.node]
            if oracle := ORACLES.get(node.op.split(".")[1 if node.op.startswith("aten.") else 0]):
                result, *inputs = node_tensors(recording, node, place.step, place.occurrence)
                expected = oracle(*(session.value(each.place) for each in inputs))
                np.testing.assert_allclose(session.value(result.place), expected, rtol=1e-5)
                assert all(place in recording.readers_of(each.place, place.step) for each in inputs)
                checked += 1
    assert checked == 4 * 6


@pytest.mark.parametrize("keep_recent", [True, False])
def test_a_light_run_that_pauses_at_an_op_has_its_inputs(tmp_path, keep_recent):
    (script := tmp_path / "twice.py").write_text(TWICE)
    with Session(Launch(str(script), full_stats=False, keep_recent=keep_recent)) as session:
        run(session, node="div")
        _, *inputs = node_tensors(session.recording, find_node(session.program, "div"), 0)
        assert [session.value(each.place).tolist() for each in inputs] == [FIRST, SECOND]
