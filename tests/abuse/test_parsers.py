"""The parsers of frames, slices, --watch, watchpoint files and the fusion cache, on damaged input."""

import json
import math

import numpy as np
import pytest

import fusion_graphs
from abuse.damage import chances, damaged, damaged_json, gives_result
from support import ROOT
from tensorstep.analysis.fusion.calibration import Calibration
from tensorstep.analysis.fusion.cost_model import CostModel
from tensorstep.analysis.fusion.planner import Planner
from tensorstep.graph.model import Graph, Node, Program, TensorSpec
from tensorstep.session.watchpoint_file import read_watchpoints, watchpoints_text
from tensorstep.system.paths import own_folder
from tensorstep.watch import slices
from tensorstep.watch.stats import Stats
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire import arrays
from tensorstep.wire.channel import decode, encode
from tensorstep.wire.launch import Launch

ABOUT, DATA = arrays.pack(np.arange(6, dtype=np.float32).reshape(2, 3))


def read_frame(frame):
    message, payload = decode(frame)
    assert arrays.unpack(message, payload).tobytes() == payload


def read_slice(data):
    """NumPy is the oracle for whatever is accepted."""
    text, array = data.decode("latin-1"), np.arange(120).reshape(4, 5, 6)
    parts = slices.parse(text, array.shape)
    index = tuple(each if isinstance(each, int) else slice(*slices.bounds(each)) for each in parts)
    assert array[index].shape == tuple(len(each) for each in parts if isinstance(each, range))
    assert slices.parse(slices.text_of(parts, array.shape), array.shape) == parts


def use(watchpoints):
    program = Program()
    program.add(Node("a/b", "Relu", graph=program.add_graph(Graph("g")), outputs=(TensorSpec("b"),)))
    for each in watchpoints:
        assert each.summary and each.covers_any(program) in (True, False)
        each.judge(Stats(4, -1.0, 2.0, 0.5, 1.0), lambda start, end: 2)
    assert read_watchpoints(watchpoints_text(watchpoints).encode(), "again") == watchpoints


PARSERS = {
    "frame": (read_frame, encode({"type": "value", "mean": math.nan, **ABOUT}, DATA)),
    "slice": (read_slice, b"[1:-1:2, ..., -3]"),
    "watch": (
        lambda data: use([Watchpoint.parse(data.decode("latin-1"))]),
        b"tensor_range:range_percentage_gt=5e1,range_start_inclusive=-1,range_end_inclusive=2.5@a/[a-c]*",
    ),
    "watch file": (
        lambda data: use(read_watchpoints(data, "set.toml")),
        (ROOT / "tests/session/watchpoints_format_1.toml").read_bytes(),
    ),
}


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_bytes(name):
    parse, valid = PARSERS[name]
    parse(valid)
    results = [gives_result(parse, damaged(valid, chance)) for chance in chances(name, 400)]
    assert any(results) and not all(results)


def test_an_array_that_is_described_wrongly():
    about = json.loads(json.dumps({"type": "value", **ABOUT}))
    for chance in chances("array", 200):
        gives_result(read_frame, encode(damaged_json(about, chance), DATA))
    assert not gives_result(read_frame, encode(about | {"shape": ["x", 2**40]}, DATA))


def test_a_damaged_fusion_cache_is_used_or_made_again(tmp_path):
    with Planner(Launch(fusion_graphs.blocks(tmp_path, 1))) as planner:
        planner.prepare(calibration_seconds=0.3)
    (path,) = own_folder("cache").glob("fusion*")
    valid, results = json.loads(path.read_bytes()), []
    del valid["samples"][4:]
    for chance in chances("cache", 20):
        text = json.dumps(damaged_json(valid, chance)).encode()
        path.write_bytes(text if chance.random() < 0.8 else damaged(json.dumps(valid).encode(), chance))
        cache = Calibration.load(planner.survey.machine)
        model = CostModel(list(cache.samples.values()), planner.describer)
        assert np.isfinite(model.savings(planner.survey.rewritten)).all()
        assert cache.add([], {"Neg"}) == ""
        results.append(bool(cache.samples))
    assert any(results) and not all(results)
