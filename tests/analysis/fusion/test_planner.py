import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from sklearn.datasets import load_svmlight_file

from fusion_graphs import GELU, LAYER_NORM, blocks
from onnx_models import build, normal
from support import ROOT, real_model, refusal, report, tensorstep
from tensorstep.analysis.fusion.outcome import Group
from tensorstep.analysis.fusion.planner import Planner
from tensorstep.api import TensorstepError, plan_fusion
from tensorstep.system.paths import own_folder
from tensorstep.wire.launch import Launch
from tensorstep.wire.timing import Timing

RESNET = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"


def by_traffic(groups):
    return [1 + each.boundary_bytes / 1e4 for each in groups]


def ids(planner, *names):
    return [node.id for node in planner.survey.program.nodes if node.name in names]


def covered(plan, names):
    return any(set(names) <= set(group["nodes"]) for group in plan["groups"])


def test_the_command_finds_measures_and_writes_libsvm(tmp_path):
    model = blocks(tmp_path, 2)
    code, plan = report("fuse", model, "--seconds", 2, "--libsvm", tmp_path / "times.svm")
    assert code == 0
    for kind in (LAYER_NORM, GELU):
        alike = [each for each in plan["groups"] if each["op_types"] == kind]
        assert [(each["already_fused"], each["predicted_gain_us"] > 0) for each in alike] == [
            ("yes", True)
        ] * 2
        assert alike[0]["spread_us"] >= 0
        assert alike[0]["measured_gain_us"] < alike[0]["measured_unfused_us"]
    features, times = load_svmlight_file(str(tmp_path / "times.svm"))
    assert features.shape[1] == 71
    assert (times > 0).all()
    assert {1, 5, 9} <= set(features[:, 64].toarray().ravel())

    (cache,) = own_folder("cache").glob("fusion*")
    assert json.loads(cache.read_text())["samples"]
    again = tensorstep("fuse", model).stdout
    assert " ".join(LAYER_NORM) in again
    assert "Calibrated" not in again
    assert again.startswith("Nothing is left to gain: ONNX Runtime already fuses")


def test_a_damaged_cache_is_made_again(tmp_path):
    model = build(tmp_path, "g (float[8] x) => (float[8] y) { a = Abs(x) y = Neg(a) }")
    notes = []
    for _ in range(2):
        with Planner(Launch(model)) as planner:
            planner.prepare()
        notes += planner.survey.notes
        (cache,) = own_folder("cache").glob("fusion*")
        cache.write_text(cache.read_text().replace('"Abs"', '"Nonsense"'))
    assert sum("Calibrated" in each for each in notes) == 2


def test_minilm_has_a_group_around_each_layer_norm_and_gelu():
    path = real_model("MiniLM")
    nodes = [node for node in onnx.load(path).graph.node if node.op_type != "Constant"]
    scopes = {node.name.rpartition("/")[0] for node in nodes if node.op_type in ("Erf", "Pow")}
    _, plan = report("fuse", path, "--seconds", 2, "--dim", "sequence_length=32", "--dim", "batch_size=1")
    assert len(scopes) == 13 + 6
    for scope in scopes:
        assert covered(plan, [node.name for node in nodes if node.name.startswith(scope + "/")]), scope


def test_resnet_joins_each_conv_with_its_batch_normalization():
    with Planner(Launch(str(RESNET))) as planner:
        planner.prepare(calibration_seconds=2)
        outcome = planner.plan(prove=False)
    nodes = outcome.program.nodes
    pairs = [{node.id, node.inputs[0].node} for node in nodes if node.op == "BatchNormalization"]
    assert len(pairs) == 53
    assert all(any(pair <= set(group.ops) for group in outcome.plans[0]) for pair in pairs)


def test_features_of_a_group(tmp_path):
    text = """g (float[1, 3, 8, 8] x) => (float[1, 6, 6, 6] y) {
        [conv] a = Conv(x, w)
        [scale] b = Mul(a, s)
        [again] c = Add(b, s)
        [tiny] y = Pow(c, two)
    }"""
    model = build(tmp_path, text, {"w": normal(6, 3, 3, 3), "s": normal(6, 1, 1), "two": np.float32(2)})
    with Planner(Launch(model), by_traffic) as planner:
        planner.prepare()
        found = planner.describer.features(planner.survey.graph.subgraph(planner.survey.graph.ops))
    assert found.op_types == ("Conv3x3", "Mul", "Add", "Pow")
    assert found.category_counts == (1, 0, 0, 2, 0, 0, 0, 1)
    assert found.inputs == (
        ("NCHW", (1, 1, 3, 8, 8), "float32", False),
        ("NCHW", (1, 6, 3, 3, 3), "float32", True),
        ("ND", (1, 1, 6, 1, 1), "float32", True),
    )
    assert found.matrix_operations == 2 * 216 * 27
    assert found.boundary_bytes == 4 * (192 + 162 + 6 + 216)


def test_what_stays_unfused_has_its_reason_and_chains_their_traffic(tmp_path):
    text = """g (float[4, 4] x) => (float[4] y) {
        [abs] a = Abs(x)
        [sin] b = Sin(a)
        [cos] c = Cos(b)
        [det] d = Det(c)
        [mix] e = Mul(a, d)
        [sum] y = ReduceSum<keepdims = 0>(e, axes)
    }"""
    with Planner(Launch(build(tmp_path, text, {"axes": [0]})), by_traffic) as planner:
        planner.prepare()
        outcome = planner.plan(prove=False)
        assert [each.reason for each in outcome.left_out] == ["the op type Det is unknown to the planner"]
        assert all("Det" not in group.op_types for plan in outcome.plans for group in plan)
        # `a` is still written for `mix`; its read, and the write and read of `b`, are saved.
        assert (outcome.chains[0].op_types, outcome.chains[0].saved_bytes) == (("Abs", "Sin", "Cos"), 3 * 64)
        assert planner.score(ids(planner, "sin")).predicted_gain == 0
        assert planner.score(ids(planner, "sin", "cos")).measured_text().endswith("within noise")
        with pytest.raises(TensorstepError, match="through sin and comes back"):
            planner.score(ids(planner, "abs", "cos"))
        with pytest.raises(TensorstepError, match="Det is unknown"):
            planner.score(ids(planner, "cos", "det"))


def test_a_users_predictor_decides_the_plan(tmp_path):
    def predictor(groups):
        return [
            1 if each.op_types == ("MatMul", "Div", "Erf") else 10 * len(each.op_types) for each in groups
        ]

    model = blocks(tmp_path, rows=4, width=8)
    (group,) = plan_fusion(model, predictor=predictor)
    assert group.nodes == ["/b0/dense", "/b0/gelu/div", "/b0/gelu/erf"]
    assert (group.predicted_gain_us, group.measured_gain_us, group.already_fused) == (29, None, "partly")
    assert not list(own_folder("cache").glob("fusion*"))
    with pytest.raises(TensorstepError, match="one finite time"):
        plan_fusion(model, predictor=lambda groups: [float("nan")] * len(groups))


def test_the_manuals_predictor_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks(tmp_path, rows=4, width=8, name="model.onnx")
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "fusion.md").read_text(), re.S)[1], {})
    assert "Erf" in capsys.readouterr().out


def test_bad_requests_are_refused(tmp_path):
    model = blocks(tmp_path, rows=4, width=8)
    assert ".onnx" in refusal("fuse", "demo")
    assert "--beam" in refusal("fuse", model, "--beam", 0)
    assert "blocks.onnx" in refusal("fuse", model, "--libsvm", model)


def test_float16_ops_that_the_runtime_only_widens_do_not_count_as_fused(tmp_path):
    text = """g (float16[256, 256] x, float16[256, 256] w) => (float16[256, 256] y) {
        a = MatMul(x, w)
        b = Add(a, x)
        c = Sigmoid(b)
        y = Mul(b, c)
    }"""
    with Planner(Launch(build(tmp_path, text)), by_traffic) as planner:
        planner.prepare()
        (chain,) = planner.plan(prove=False).chains
    assert chain.op_types == ("Sigmoid", "Mul")


def test_a_measured_loss_is_called_slower():
    def words(gain):
        return Group((), (), 1, 20, "yes", Timing(20, 20 - gain, gain, 1, True)).measured_text()

    assert words(-5) == "-5.0 ± 1.0 µs, 0.80×, slower"
    assert words(-0.01) == "0.0 ± 1.0 µs, 1.00×, within noise"
    assert words(10) == "10.0 ± 1.0 µs, 2.00×"


def test_the_report_counts_the_rows_that_it_leaves_off(tmp_path):
    ops = ["Abs", "Neg", "Sin", "Cos"]
    pairs = [(first, second) for first in ops for second in ops]
    body = " ".join(f"a{n} = {first}(x{n}) y{n} = {second}(a{n})" for n, (first, second) in enumerate(pairs))
    inputs, outputs = (", ".join(f"float[64] {name}{n}" for n in range(len(pairs))) for name in "xy")
    model = build(tmp_path, f"g ({inputs}) => ({outputs}) {{ {body} }}")
    printed = tensorstep("fuse", model, "--seconds", 1).stdout
    assert f"And {len(pairs) - printed.count(' B  ')} more; --json lists them all." in printed
