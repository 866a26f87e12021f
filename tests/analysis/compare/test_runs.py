"""`tensorstep compare` on recordings, scripts and demos."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from onnx_models import mlp
from support import refusal, report, tensorstep
from tensorstep.analysis.compare.comparer import Comparer, Request
from tensorstep.errors import TensorstepError
from tensorstep.wire.launch import Launch

# The script notes its own tensors, which is the oracle. "rate" also shifts every line and adds an idle op.
TRAIN = """
import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
first, second = nn.Linear(4, 6), nn.Linear(6, 1)
optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
seen = {{}}
for step in range(5):
    x = torch.randn(8, 4)
    {extra}
    hidden = first(x)
    active = {activation}
    loss = (second(active) - x[:, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for name, tensor in dict(hidden=hidden, active=active, loss=loss, weight=first.weight).items():
        seen[f"{{step}} {{name}}"] = tensor.detach().numpy().copy()
np.savez(__file__ + ".npz", **seen)
"""
EDITS = {
    "plain": ("", "hidden.tanh()"),
    "rate": (
        "x = x.clone()\n    optimizer.param_groups[0]['lr'] = 0.1 if step < 2 else 0.11",
        "hidden.tanh()",
    ),
    "op": ("", "hidden.tanh() if step < 3 else hidden.sigmoid()"),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with NAME.py, NAME.tstep and the oracle NAME.py.npz for each of the edits."""
    folder = tmp_path_factory.mktemp("trained")

    def train(name):
        extra, activation = EDITS[name]
        (script := folder / f"{name}.py").write_text(TRAIN.format(extra=extra, activation=activation))
        done = tensorstep("check", script, "--record", folder / f"{name}.tstep")
        assert done.returncode == 0, done.stderr

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setenv("TENSORSTEP_HOME", str(folder))
        list(pool.map(train, EDITS))
    return folder


def differing(folder, name):
    """By step and tensor, in the order in which the script made them, the largest difference from the plain run."""
    with np.load(folder / "plain.py.npz") as ours, np.load(folder / f"{name}.py.npz") as theirs:
        gaps = {(int(key[0]), key[2:]): np.abs(ours[key] - theirs[key]).max() for key in ours}
    return {key: gap for key, gap in gaps.items() if gap}


def compared(a, b, **options):
    with Comparer(Request(Launch(str(a)), b and str(b), **options)) as comparer:
        return comparer.run().to_json()


def test_a_script_equals_its_own_recording(trained):
    code, found = report("compare", trained / "plain.tstep", trained / "plain.py")
    assert (code, found["cause"], found["differences"], found["ranking"]) == (0, None, [], [])
    assert found["tensors"] and not any(each["max_abs"] for each in found["tensors"])


def test_a_learning_rate_that_changes_later_is_blamed_on_that_steps_update(trained):
    gaps = differing(trained, "rate")
    assert next(iter(gaps)) == (2, "weight")
    code, found = report("compare", trained / "plain.tstep", trained / "rate.tstep")
    cause = found["cause"]
    assert (code, cause["step"], cause["phase"], cause["op"]) == (1, 2, "optimizer", "aten.add_.Tensor")
    assert "learning rate" in found["verdict"]
    update = next(each for each in found["tensors"] if each["name"] == cause["tensor"])
    assert update["max_abs"] == pytest.approx(gaps[2, "weight"], rel=1e-3)
    assert (
        f"in step {min(step for step, name in gaps if name == 'loss')}."
        in found["verdict"].split("reaches")[1]
    )


def test_another_op_is_named_with_its_line_in_the_step_that_first_runs_it(trained):
    assert next(iter(differing(trained, "op"))) == (3, "active")
    a, b = trained / "plain.tstep", trained / "op.tstep"
    cause = compared(a, b)["cause"]
    assert (cause["step"], cause["phase"], cause["op"]) == (3, "forward", "aten.sigmoid.default")
    assert "sigmoid" in Path(cause["file"]).read_text().splitlines()[cause["line"] - 1]
    assert compared(b, a)["cause"]["op"] == "aten.tanh.default"
    early = compared(a, b, steps=3)
    assert early["cause"] is None and "The steps from 3 on are left out." in early["notes"]
    assert compared(a, b, atol=100)["cause"] is None


@pytest.mark.parametrize(
    ("scenario", "step", "node"),
    [
        ("nan", 3, "data/images"),
        ("exploding", 0, "optimizer/fc2.weight.update"),
        ("frozen-weight", 0, "conv2.weight"),
        ("dead-relu", 0, "conv2.bias"),
    ],
)
def test_each_demo_parts_from_the_healthy_one_at_its_wrong_setting(scenario, step, node):
    found = compared("demo", f"demo:{scenario}", steps=4)
    assert (found["cause"]["step"], found["cause"]["node"]) == (step, node)
    for listed in (
        [each["node"] for each in found["ranking"]],
        [each["text"] for each in found["differences"]],
    ):
        assert len(set(listed)) == len(listed)


def test_a_light_recording_of_another_length_still_tells_where_a_nan_is_born(tmp_path):
    light = tmp_path / "light.tstep"
    origin = report("check", "demo:nan", "--stats", "light", "--record", light)[1]["origin"]
    found = compared("demo", light, steps=5)
    assert (found["cause"]["step"], found["cause"]["node"]) == (origin["step"], origin["node"])
    assert all(words in " ".join(found["notes"]) for words in ("B is a light recording", "A has 5 steps"))


def test_bad_input(trained, tmp_path):
    a, broken = trained / "plain.tstep", tmp_path / "broken.tstep"
    broken.write_bytes(b"no recording")
    assert "Name a second run" in refusal("compare", a)
    for b, options, words in (
        (tmp_path / "none.tstep", {}, "does not exist"),
        (broken, {}, "broken.tstep"),
        (mlp(tmp_path), {}, "is a model and"),
        ("demo:none", {}, "no scenario"),
        ("demo", {"steps": 1}, "in common"),
        (a, {"rtol": float("nan")}, "from 0 up"),
    ):
        with pytest.raises(TensorstepError, match=words):
            compared(a, b, **options)
