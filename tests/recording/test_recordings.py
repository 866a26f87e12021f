"""Recordings, written and read through the real commands."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
import pytest

import onnx_models
from support import refusal, report, run, tensorstep
from tensorstep.api import Run, TensorstepError
from tensorstep.graph.search import find_tensor
from tensorstep.recording import series
from tensorstep.session.session import Session
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Launch

FORMAT_1 = Path(__file__).with_name("format-1.tstep")
LOSS = "loss/NLLLoss"


def test_a_recording_reports_what_the_run_did(tmp_path):
    path = tmp_path / "a run ?#.tstep"
    live = report(
        "check", "demo:nan", "--keep-going", "--steps", 5, "--watch", "weight_overflow", "--record", path
    )
    assert live[1]["origin"] and live[1]["hits"]
    assert report("check", path) == live
    assert report("info", path)[1]["steps"] == 5
    assert os.listdir(tmp_path) == [path.name]


def test_values_outlive_the_model(tmp_path):
    model = onnx_models.mlp(tmp_path)
    plain = onnxruntime.InferenceSession(model)
    assert tensorstep("check", model, "--record", tmp_path / "run.tstep").returncode == 0
    os.remove(model)
    with Run(tmp_path / "run.tstep") as recorded:
        given = {each.name: recorded.value(each.name) for each in plain.get_inputs()}
        name = plain.get_outputs()[0].name
    assert tensorstep("tensor", tmp_path / "run.tstep", name, "-o", tmp_path / "y.npy").returncode == 0
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), plain.run(None, given)[0], rtol=1e-5, atol=1e-6)


def test_the_released_format_opens_whole_and_is_never_changed(tmp_path):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    with Run(path) as recorded:
        assert (recorded.steps, recorded.origin.step, recorded.origin.node) == (4, 3, "data/standardise/Div")
        assert np.isnan(recorded.value("data/standardise/Div", 3)).sum() == 144
        assert recorded.history(LOSS)["nan"].tolist() == [0, 0, 0, 1]
        assert [(hit.node, hit.step, hit.condition) for hit in recorded.hits] == [
            (LOSS, 3, "tensor_overflow")
        ]
        recorded.watch(f"tensor_too_large:max_gt=0@{LOSS}")
        recorded.recheck()
        rechecked = recorded.hits
        recorded.save(tmp_path / "copy.tstep")
    assert path.read_bytes() == FORMAT_1.read_bytes()
    with Run(tmp_path / "copy.tstep") as copy:
        assert (copy.hits, len(rechecked)) == (rechecked, 5)


def spoil(path, statement):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda path: spoil(path, "PRAGMA user_version = 99"), "format 99"),
        (lambda path: spoil(path, "PRAGMA application_id = 7"), "not a Tensorstep recording"),
        (lambda path: path.write_bytes(b""), "not a Tensorstep recording"),
        (lambda path: os.truncate(path, 20_000), "damaged"),
        (lambda path: spoil(path, "DROP TABLE meta; CREATE VIEW meta AS SELECT 1"), "damaged"),
        (lambda path: spoil(path, "UPDATE program SET json = '[1]'"), "damaged"),
        (lambda path: spoil(path, "DELETE FROM meta"), "holds no run"),
    ],
)
def test_a_newer_foreign_or_damaged_file_is_refused_and_left_alone(tmp_path, change, cause):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    change(path)
    before = path.read_bytes()
    with pytest.raises(TensorstepError, match=cause):
        Run(path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, [path.name])


def test_recording_does_not_replace_another_kind_of_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "left alone" in refusal("check", "demo", "--record", tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def assert_every_step_is_whole(path, at_least):
    with Run(path) as recorded:
        steps = recorded.history("fc2.weight")["step"].tolist()
        assert steps == list(range(-1, len(steps) - 1))
        assert len(steps) - 1 >= max(at_least, recorded.steps - 1)


RECORDER = """
import sys
from pathlib import Path
from tensorstep.session.session import Launch, Session
session = Session(Launch("demo"), Path(sys.argv[1]))
session.wait()
session.listeners.append(lambda topic: print(session.status.completed, flush=True))
session.run()
session.wait()
"""


@pytest.mark.parametrize("victim", ["session", "target"])
def test_a_killed_run_keeps_every_completed_step(tmp_path, victim):
    path = tmp_path / "run.tstep"
    with subprocess.Popen([sys.executable, "-c", RECORDER, path], stdout=subprocess.PIPE) as recorder:
        next(line for line in recorder.stdout if int(line) >= 12)
        (target,) = psutil.Process(recorder.pid).children()
        os.kill(recorder.pid if victim == "session" else target.pid, signal.SIGKILL)
        completed = max(map(int, recorder.stdout.read().split()), default=12)
    assert_every_step_is_whole(path, completed)


def test_a_full_disk_stops_the_run_and_keeps_every_completed_step(tmp_path):
    path = tmp_path / "run.tstep"
    code, found = report(
        "check", "demo", "--steps", 1000, "--record", path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
    )  # fmt: skip
    assert (code, "Cannot write the recording" in found["error"]["message"]) == (3, True)
    assert_every_step_is_whole(path, max(found["steps"] - 1, 3))


def test_the_budget_goes_to_origins_then_hits_then_the_latest(tmp_path):
    budget, path = 60_000, tmp_path / "run.tstep"
    with Session(Launch("demo:nan", budget=budget)) as session:
        session.watch(Watchpoint.parse("tensor_too_large:max_gt=0@data/*"))
        run(session, steps=4, keep_going=True)
        session.save(path)
    with closing(sqlite3.connect(path)) as database:
        assert 0 < database.execute("SELECT sum(length(data)) FROM kept").fetchone()[0] <= budget
    with Run(path) as recorded:
        assert recorded.value("data/standardise/Sqrt", 3).min() == 0
        assert np.isnan(recorded.value("data/standardise/Div", 3)).any()
        with pytest.raises(TensorstepError, match="not kept"):
            recorded.value("network/conv1/Conv2D", 1)


def test_history_reads_the_same_across_blocks(monkeypatch):
    seen = []
    for rows_per_block in (series.BLOCK_ROWS, 150):
        monkeypatch.setattr(series, "BLOCK_ROWS", rows_per_block)
        with Session(Launch("demo")) as session:
            run(session, steps=7)
            recording, port = session.recording, find_tensor(session.program, LOSS)
            seen.append(
                (
                    recording.history(port)["mean"].tolist(),
                    [recording.reading(port, step).stats.mean for step in range(7)],
                    np.sort(recording.rows_at(3), order="order")["node"].tolist(),
                    sum(map(len, recording.row_blocks())),
                )
            )
    assert seen[0] == seen[1]
    assert seen[0][0] == seen[0][1]
