"""`compare export.py`. Plain PyTorch and plain ONNX Runtime first confirm each fault, as exporters get mended."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from support import case, refusal, report, tensorstep
from tensorstep.watch.sketch import sketch

SCRIPT = """\
import numpy as np, torch
from torch import nn
from torch.nn import functional as F

class Part(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.norm = nn.Linear(6, 6), nn.BatchNorm1d(4)
        self.attend = nn.MultiheadAttention(6, 2, batch_first=True)
        self.register_buffer("table", torch.randn(64, 6))

    def forward(self, x):
{body}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.part, self.last = nn.Linear(6, 6), Part(), nn.Linear(6, 3)

    def forward(self, x):
        return self.last(self.part(self.first(x)).tanh())

torch.manual_seed(0)
model, x = Net().eval(), torch.rand(2, 4, 6) + 1
{before}
torch.onnx.export(model, (x,), "net.onnx", input_names=["x"], {options})
"""
TRACED = 'dynamo=False, dynamic_axes={"x": {0: "batch", 1: "length"}}'
DYNAMO = 'dynamic_shapes=({0: "batch"},)'
ORACLE = """
import onnxruntime
session, model = onnxruntime.InferenceSession("net.onnx"), model.eval()
for each in (x, x * 0.7, -4 * x, torch.rand(2, 5, 6), torch.rand(2, 8, 6), torch.rand(3, 4, 6)):
    try:
        expected = model(each).detach().numpy()
    except RuntimeError:
        continue
    if all(isinstance(a, str) or a == b for a, b in zip(session.get_inputs()[0].shape, each.shape)):
        np.testing.assert_allclose(session.run(None, {"x": each.numpy()})[0], expected, atol=1e-4)
"""

FAULTS = {
    "a branch on values": (
        "if x.abs().mean() > 1.5:\n    x = x / 10  # here\nreturn self.mix(x)",
        TRACED, "part", "frozen_branch", "The branch at export.py:13",
    ),
    "a branch that only the example takes": (
        "if x.shape[1] % 2 == 0:  # here\n    x = x.flip(1)\nreturn x + 1",
        TRACED, "part", "frozen_branch", "The branch at export.py:13",
    ),
    "an unrolled loop": (
        "state = x[:, 0]\nfor t in range(1, x.shape[1]):\n    state = torch.tanh(state + x[:, t])  # here\nreturn state",
        TRACED, "part", "frozen_loop", "export.py:14 was unrolled: 3 passes in the file, 4 here",
    ),
    "item": (
        "peak = x.abs().max().item()\nreturn x / peak  # here",
        TRACED, "part", "frozen_value", "It left the graph at export.py:13",
    ),
    "numpy": (
        "mean = torch.from_numpy(np.median(x.detach().numpy(), 1, keepdims=True))  # here\nreturn self.mix(x - mean)",
        TRACED, "part", "frozen_value", "outside PyTorch",
    ),
    "len": (
        "return x.reshape(len(x), -1, 6).softmax(1)  # here",
        TRACED, "part", "frozen_size", "2 in the file, 3 here",
    ),
    "a slice of a buffer": (
        "rows = self.table[: int(x.size(1))]  # here\nreturn x + rows",
        TRACED, "part", "frozen_size", "4 in the file, 5 here",
    ),
    "attention": (
        "return self.attend(x, x, x)[0]  # here",
        TRACED, "part.attend", "frozen_size", "length was frozen: 4 in the file, 5 here",
    ),
    "a write to a view": (
        "left = x.narrow(-1, 0, 3)\nscaled = left * 3\nleft.copy_(scaled)  # here\nreturn self.mix(x)",
        TRACED, "part", "view_write", "copy_ writes into a view",
    ),
    "batch statistics": (
        "return self.norm(x)  # here",
        'dynamo=False, training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False',
        "part.norm", "training_mode", "each batch's own statistics",
    ),
    "dropout without a mode": (
        "return self.mix(F.dropout(x, 0.5))  # here",
        DYNAMO, "part", "training_mode", "stays on",
    ),
    "another divisor": (
        "y = x.transpose(1, 2).contiguous()\ny = F.avg_pool2d(y[:, None], (1, 2), divisor_override=1)  # here\n"
        "return y[:, 0].transpose(1, 2)",
        DYNAMO, "part", "semantics", "AveragePool",
    ),
}  # fmt: skip
HEALTHY = {
    "sizes that stay tensors": ("return x.sum(1) / x.shape[1] + self.table[: x.size(1)].mean(0)", TRACED),
    "assignment to a slice": ("x = x.clone()\nx[..., :2] = x[..., :2].sigmoid()\nreturn x", TRACED),
    "noise": ("return x + torch.randn_like(x)", TRACED),
    "a write to a view under dynamo": ("x.narrow(2, 0, 2).exp_()\nreturn self.attend(x, x, x)[0]", DYNAMO),
}


def write(folder, body, options, before=""):
    path = folder / "export.py"
    path.write_text(SCRIPT.format(body=textwrap.indent(body, " " * 8), options=options, before=before))
    return path


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gets_its_module_line_and_mechanism(tmp_path, name):
    body, options, module, mechanism, words = FAULTS[name]
    script = write(tmp_path, body, options)
    lines = script.read_text().splitlines()
    code, found = report("compare", script, cwd=tmp_path)
    if code == 0:
        script.write_text(script.read_text() + ORACLE)
        assert subprocess.run([sys.executable, script], cwd=tmp_path).returncode == 0, "the fault was missed"
        pytest.skip("this exporter does not have the fault")
    cause = found["cause"]
    assert (code, cause["module"], cause["mechanism"], cause["file"]) == (
        1,
        module,
        mechanism,
        str(script),
    ), found["verdict"]
    assert lines[cause["line"] - 1].endswith("# here"), found["verdict"]
    assert words in cause["explanation"]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_export_is_quiet(tmp_path, name):
    code, found = report("compare", write(tmp_path, *HEALTHY[name]), cwd=tmp_path)
    assert (code, found["cause"], found["complete"]) == (0, None, True), found["verdict"]
    assert "batch = 3" in found["notes"][0] and max(each["error"] for each in found["tensors"]) < 1e-4


@pytest.mark.parametrize("name", ["box_head.py", "fine_tuned.py", "keyword_spotter.py", "ok_convnet.py"])
@pytest.mark.long
def test_the_shared_cases(name):
    expected = json.loads(Path(case("export/expected.json")).read_text())[name]
    code, found = report("compare", case(f"export/{name}"))
    assert code == (not expected["healthy"])
    if code:
        assert found["cause"]["module"] == expected["module"] and found["cause"]["line"] in expected["lines"]


def test_the_script_goes_on_as_it_would_plainly(tmp_path):
    body = (
        "self.table += 1\nself.seen.append(torch.rand(1).item() + np.random.rand())\nprint('ran')\nreturn x"
    )
    script = write(tmp_path, body, TRACED, "np.random.seed(0); model.part.seen = []; model.train()")
    ending = "state = model.part.seen, model.part.table.sum(), model.part.training, torch.rand(1), np.random.rand()"
    script.write_text(f"{script.read_text()}{ending}\nopen('state', 'w').write(repr(state))\n")
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True, capture_output=True)
    plain = {each.name: each.read_bytes() for each in tmp_path.iterdir()}
    done = tensorstep("compare", script, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("ran\n")) == (0, 1), done.stdout
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == plain


def test_arguments_find_their_inputs_and_the_wrong_one_of_several_exports_is_shown(tmp_path):
    (script := tmp_path / "export.py").write_text(
        textwrap.dedent("""
        import io, torch
        class Net(torch.nn.Module):
            def forward(self, unused, pair, gain=None, shift=None, freeze=False):
                y = (pair[0] - pair[1]) * gain + shift
                return {"y": y, "nothing": None, "top": y.max().item() * y if freeze else y.argmax(-1)}
        a, b, c, d, e = torch.rand(5, 2, 3)
        torch.onnx.export(Net(), (a, (b, c), {"shift": d, "gain": e}), io.BytesIO(), dynamo=False)
        torch.onnx.export(Net(), (a, (b, c), d, e, True), "frozen.onnx", dynamo=False)
        torch.onnx.export(Net(), (a, (b, c)), kwargs={"shift": d, "gain": e})
        """)
    )
    code, found = report("compare", script, cwd=tmp_path)
    assert (code, found["cause"]["line"], found["cause"]["module"]) == (1, 6, ""), found["verdict"]
    assert [" agrees with Net" in note for note in found["notes"] if "Another" in note] == [True, True], (
        found["notes"]
    )


def test_a_layer_without_code_of_the_users_is_placed_where_it_was_made(tmp_path):
    (script := tmp_path / "export.py").write_text(
        "import torch\n"
        "layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)\n"
        "torch.onnx.export(torch.nn.Sequential(layer), torch.rand(2, 5, 8), 'a.onnx', dynamo=False,\n"
        "                  input_names=['x'], dynamic_axes={'x': {1: 'length'}})\n"
    )
    code, found = report("compare", script, cwd=tmp_path)
    assert (code, *map(found["cause"].get, ("module", "line", "op"))) == (1, "0.self_attn", 2, "Reshape")


def test_a_script_that_exports_nothing_or_fails(tmp_path):
    (script := tmp_path / "export.py").write_text("x = 1\n")
    assert "did not call torch.onnx.export" in refusal("compare", script)
    script.write_text(
        "import torch\ntorch.onnx.export(torch.nn.Linear(2, 2), torch.ones(3), 'a.onnx', dynamo=False)\n"
    )
    done = tensorstep("compare", script, cwd=tmp_path)
    assert done.returncode == 3 and "RuntimeError" in done.stderr.splitlines()[-1]


def test_a_sketch_sees_one_value_and_the_order_but_not_the_shape():
    values = np.random.default_rng(0).normal(size=300_000).astype(np.float32)
    changed = values.copy()
    changed[123_456] += 5

    def distance(other):
        return np.linalg.norm(np.subtract(sketch(values).sums, sketch(other).sums))

    assert (distance(values.reshape(100, -1)), distance(changed)) == (0, pytest.approx(5))
    assert distance(values[::-1]) == pytest.approx(np.linalg.norm(values - values[::-1]), rel=0.5)


def test_recordings_of_a_model_and_its_export_cannot_tell(tmp_path):
    script = case("onnx/frozen_length.py")
    subprocess.run([sys.executable, script, "--export"], cwd=tmp_path, check=True, capture_output=True)
    tensorstep("check", script, "--record", "a.tstep", cwd=tmp_path)
    tensorstep("check", "net.onnx", "--inputs", "x.npz", "--record", "b.tstep", cwd=tmp_path)
    code, found = report("compare", "a.tstep", "b.tstep", cwd=tmp_path)
    assert (code, found["cause"], found["complete"]) == (4, None, False)
    assert "Cannot tell" in found["verdict"] and "the script that exports it" in found["verdict"]
    assert report("compare", script, "--", "--export", cwd=tmp_path)[1]["cause"]["line"] == 8
