"""Stepping through dumps, whole and partial, against the NumPy run that wrote them."""

import numpy as np
import pytest

import mindspore_dumps as net
from mindspore_dumps import ADD, EVAL, FLAT, GRADIENT, LOAD, LOG, LOSS, MATMUL, dump
from support import refusal, report, run
from tensorstep.api import Run, TensorstepError
from tensorstep.graph.search import find_tensor
from tensorstep.recording import series
from tensorstep.session.session import Session
from tensorstep.session.stored_steps import read_step
from tensorstep.wire.launch import Launch


def notes(opened):
    return " ".join(each.explanation for each in opened._session.recording.findings("notice"))


def ratio(made):
    return np.abs(made["fc.weight"] - made[LOAD]).mean() / np.abs(made[LOAD]).mean()


@pytest.mark.parametrize(("version", "sides"), [("2.0", ["output"]), ("2.10", ["input", "output"])])
def test_every_tensor_of_every_step(tmp_path, version, sides):
    (steps,) = dump(tmp_path, version, sides=sides, nan_at=2)
    np.save(net.written(tmp_path / "rank_0/Net/0/constants/Parameter.data-1.0.0.1.output.0.ND.npy", b""), 1.0)
    with Run(tmp_path) as opened:
        for step, made in list(enumerate(steps))[:0:-1]:
            for name, values in made.items():
                np.testing.assert_array_equal(
                    opened.value(name.replace("cst1", "Default/data-1"), step), values
                )
        assert opened.value(FLAT, 0).shape == (6,)
        opened.run(keep_going=True)
        assert (opened.origin.node, opened.origin.step, opened.origin.line, notes(opened)) == (LOG, 2, 12, "")
        assert opened.history("fc.weight")["update_ratio"][-2] == pytest.approx(ratio(steps[1]), rel=1e-5)


def test_jumping_reads_only_that_step(tmp_path):
    (steps,) = dump(tmp_path, steps=8, sides=["output"])
    net.file_of(tmp_path, LOG, 3).write_bytes(b"")
    with Run(tmp_path) as opened:
        opened.jump(5)
        opened.watch(f"breakpoint@{LOG}")
        for step in (1, 1, 5):
            opened.jump(step)
        opened.run()
        assert [hit.step for hit in opened.hits] == [1, 6]
        weight = opened.history("fc.weight")
        assert (weight["step"].tolist(), notes(opened)) == ([1, 5], "")
        assert weight["update_ratio"] == pytest.approx([ratio(steps[1]), ratio(steps[5])], rel=1e-5)
        opened.jump(7)
        assert opened.history(LOSS)["mean"] == pytest.approx([steps[step][LOSS] for step in (1, 5, 6)])
        with pytest.raises(TensorstepError, match="no step 8: it has 0–7"):
            opened.jump(8)


def test_steps_read_out_of_order_are_found_in_any_block(tmp_path, monkeypatch):
    monkeypatch.setattr(series, "BLOCK_ROWS", 4)
    dump(tmp_path, steps=6)
    with Session(Launch(str(tmp_path))) as session:
        run(session, to_step=5)
        for step in (0, 3):
            read_step(session, step)
        port = find_tensor(session.program, LOSS)
        assert [session.recording.reading(port, step).place.step for step in range(6)] == [0, 0, 0, 3, 3, 5]


def test_graphs_take_turns_and_share_their_weights(tmp_path):
    (steps,) = dump(tmp_path, steps=6, evals=[2, 5], nan_at=4, sides=["output"])
    assert [graph["steps"] for graph in report("info", tmp_path)[1]["graphs"]] == [[0, 1, 3, 4], [2, 5]]
    with Session(Launch(str(tmp_path))) as session:
        run(session, keep_going=True)
        program, recording = session.program, session.recording
        assert recording.history(find_tensor(program, EVAL))["step"].tolist() == [2, 5]
        assert [program.nodes[each.node].name for each in recording.findings("origin", "notice")] == [LOG]
        weight = next(node for node in program.nodes if node.trainable)
        assert recording.reading(
            (find_tensor(program, LOG))._replace(node=weight.id), 3
        ).stats.update_ratio == (pytest.approx(ratio(steps[3]), rel=1e-5))


def test_a_called_graph_shares_the_folder_and_runs_in_passes(tmp_path):
    dump(tmp_path, steps=1)
    body = "Default/while/Sqrt-op20"
    net.write_graph(tmp_path / "rank_0", 1, [(body, ["x"], (2, 4))], [0], body, root=0)
    for time, value in ((10**16, 1), (10**16 + 1, np.nan)):
        name = f"Sqrt.Default_while_Sqrt-op20.0.0.{time}.output.0.DefaultFormat.npy"
        np.save(tmp_path / "rank_0/Net/0/0" / name, np.full((2, 4), value, "f4"))
    origin = report("check", tmp_path)[1]["origin"]
    assert (origin["node"], origin["pass"]) == (body, 1)


def test_some_iterations(tmp_path):
    (steps,) = dump(tmp_path / "a", steps=10, only_steps=[3, 4, 9], sides=["output"], nan_at=6)
    with Run(tmp_path / "a") as opened:
        opened.watch("weight_change_too_large:abs_mean_update_ratio_gt=0")
        opened.run(keep_going=True)
        assert [(hit.step, hit.actual) for hit in opened.hits[:2]] == [
            (3, None),
            (4, pytest.approx(ratio(steps[4]))),
        ]
        assert "no previous value" in opened.hits[0].error and "3–4, 9" in notes(opened)
        (origin,) = opened._session.recording.findings("origin")
        assert "first seen" in origin.explanation and "lacks its input from fc.weight" in origin.explanation
    assert "no step 5" in refusal("tensor", tmp_path / "a", LOG, "--step", 5, "-o", tmp_path / "out.npy")
    dump(tmp_path / "b", steps=5, only_steps=[4], sides=["output"], rate=0.3)
    found = report("compare", tmp_path / "a", tmp_path / "b")[1]
    assert found["cause"]["step"] == 4 and "fc.weight, which was not dumped" in found["verdict"]


def test_some_ops(tmp_path):
    dump(tmp_path, only_ops=[ADD, MATMUL, GRADIENT], sides=["output"], nan_at=1)
    code, found = report("check", tmp_path, "--keep-going", "--watch", "weight_initialization")
    (origin,) = found["origins"]
    assert (code, origin["node"], origin["step"]) == (1, MATMUL, 1)
    assert f"lacks its input from {LOG}" in origin["explanation"]
    assert "initial value" in found["notes"][0] and "6 of the 9 ops" in found["notes"][1]


def test_inputs_alone_tell_the_results(tmp_path):
    dump(tmp_path, sides=["input"], nan_at=1)
    with Run(tmp_path) as opened:
        opened.watch("weight_initialization:max_gt=1")
        opened.run(keep_going=True)
        assert (opened.origin.node, opened.hits[0].actual) == (LOG, pytest.approx(1.2))


@pytest.mark.parametrize("columns", [net.COUNTED, net.BRIEF])
def test_statistics_without_values(tmp_path, columns):
    (steps,) = dump(tmp_path, columns=columns, nan_at=1)
    with Run(tmp_path) as opened:
        opened.watch(f"tensor_too_large:max_gt=0@{MATMUL}")
        opened.watch(
            f"tensor_range:range_percentage_gt=1,range_start_inclusive=0,range_end_inclusive=1.5@{ADD}"
        )
        opened.run(keep_going=True)
        assert (opened.origin.node, opened.origin.step) == (LOG, 1)
        assert opened.hits[0].actual == pytest.approx(steps[0][MATMUL].max(), rel=1e-5)
        assert "without values" in notes(opened) and "Tensor range" in notes(opened)
        assert ("does not count NaN" in notes(opened)) == (columns is net.BRIEF)
        with pytest.raises(TensorstepError, match="only statistics"):
            opened.value(LOG, 1)
        opened.save(tmp_path / "run.tstep")


def test_the_rank_that_made_the_nan_is_blamed(tmp_path):
    dump(root := tmp_path / "dump", ranks=2, bad_rank=1, nan_at=1)
    for arguments in ((root, "--record", tmp_path / "kept"), (tmp_path / "kept",)):
        code, found = report("check", *arguments)
        assert (code, [(each["rank"], each["node"]) for each in found["origins"]]) == (1, [(1, LOG)])
    with Run(root / "rank_1") as alone:
        alone.run()
        assert (alone.origin.rank, alone.origin.node) == (1, LOG)
