"""The known answers of dumps that MindSpore wrote."""

from collections import Counter

import numpy as np
import pytest

from mindspore_dumps import real_dump
from support import report, run
from tensorstep.api import Run
from tensorstep.session.session import Session
from tensorstep.watch.conditions import CONDITIONS
from tensorstep.wire.launch import Launch

TINY = "Default/network-WithLossCell/_backbone-Tiny/"


@pytest.fixture(scope="module")
def ok(tmp_path_factory):
    return real_dump("dump_ok", tmp_path_factory.mktemp("d"))


@pytest.fixture(scope="module")
def nan(tmp_path_factory):
    return real_dump("dump_nan", tmp_path_factory.mktemp("d"))


def test_the_healthy_dump(ok):
    with Run(ok) as dump:
        dump.run()
        assert (dump.steps, dump.origin, dump.hits) == (3, None, [])
        assert dump.history("output")["mean"] == pytest.approx([1.156279, 1.2396246, 1.1204326])
        conv = dump.history(f"{TINY}conv-Conv2d/Conv2D-op0")
        assert [conv[key][0] for key in ("min", "max", "mean")] == pytest.approx(
            [0.26278022, 1.3627924, 0.679374]
        )
        weight = dump.history("conv.weight")
        assert weight["step"].tolist() == [-1, 0, 1, 2]
        assert weight["update_ratio"][2] == pytest.approx(0.042289, abs=1e-6)
        # As tiny.py seeds it. The optimizer's input file holds the weight after its update.
        assert dump.value("conv.weight", -1) == pytest.approx(
            np.random.RandomState(0).randn(2, 1, 3, 3) * 0.3
        )
        assert dump.value(f"{TINY}flat-Flatten/Flatten-op0", 0).shape == (2, 18)
        (renumbered,) = ok.glob("*/*/0/2/Conv2DBackpropFilter*-op0.*.output.*")
        (name,) = [each for each in dump.nodes if each.endswith("Conv2DBackpropFilter-op1")]
        assert np.array_equal(dump.value(name, 2), np.load(renumbered))


def test_ops_come_in_execution_order(ok):
    listed = (ok / "rank_0/execution_order/ms_execution_order_graph_0.csv").read_text().split()[1:]
    with Session(Launch(str(ok / "rank_0"))) as session:
        seen = [run(session, ops=1) for _ in range(31)]
        assert [session.program.nodes[each.current].name for each in seen] == [*listed, listed[0]]
        assert [each.step for each in seen] == [0] * 30 + [1]
        kinds = Counter(node.kind for node in session.program.nodes)
        assert (kinds["op"], kinds["weight"] + kinds["input"], kinds["constant"]) == (53, 15, 8)
        assert not session.recording.findings("notice")


def test_every_condition_can_be_met(ok, nan):
    met = set()
    for folder in (ok, nan):
        with Run(folder) as dump:
            for condition in CONDITIONS.values():
                limits = [each for each in condition.parameters if not each.supports]
                loosest = "".join(f":{each.name}={0 if each.sign in '>≥' else 100}" for each in limits[:1])
                dump.watch(condition.id + ("" if condition.id == "loss_spike" else loosest))
            dump.run(keep_going=True)
            met |= {hit.condition for hit in dump.hits if not hit.error}
    assert met == set(CONDITIONS) - {"loss_spike"}


def test_the_nan_that_relu_hides(nan):
    code, found = report("check", nan, "--keep-going", "--watch", "weight_overflow")
    (origin,) = found["origins"]
    assert (code, origin["step"], origin["node"], origin["index"]) == (1, 1, f"{TINY}Log-op0", [0, 0, 3, 3])
    assert (origin["file"].endswith("tiny.py"), origin["line"], "ReLU" in origin["outcome"]) == (
        True,
        20,
        True,
    )
    assert (found["hits"][0]["node"], found["hits"][0]["step"]) == ("conv.weight", 1)


def test_two_dumps_part_at_the_bad_batch(ok, nan):
    code, found = report("compare", ok, nan)
    assert (code, found["cause"]["step"], found["cause"]["node"]) == (1, 1, "inputs0")
