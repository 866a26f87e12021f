"""A steady light run puts off reporting backward and optimizer ops. A fault there must be told all the same."""

import subprocess
import sys

import pytest

from support import report, tensorstep

SCRIPT = """\
import sys
import torch

torch.manual_seed(0)
fault, foreach = sys.argv[1], sys.argv[2] == "foreach"
net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh(), torch.nn.Linear(3, 3))
optimizer = torch.optim.Adam(net.parameters(), foreach=foreach)
x = torch.randn(4, 3)
for step in range(24):
    is_due = step == 21
    optimizer.zero_grad()
    hidden = net(x) * float(not (is_due and fault == "backward"))
    if fault == "hook":
        hidden.register_hook(lambda gradient: gradient.view(5 if is_due else 4, 3))
    loss = hidden.square().sum(1).sqrt().mean()
    if fault == "hidden":
        loss = loss + torch.relu(-hidden.abs() - 1).sqrt().sum() if step >= 3 else loss
    (loss * float(not (fault == "update" and step <= 21))).backward()
    optimizer.param_groups[0]["eps"] = 0.0 if is_due and fault == "update" else 1e-8
    optimizer.step()
print([each.tolist() for each in net.parameters()])
"""
COMPARED = ("step", "phase", "op", "node", "line", "explanation", "why", "advice", "message")


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "train.py").write_text(SCRIPT)
    return path


def told(finding):
    return {key: finding.get(key) for key in COMPARED}


@pytest.mark.parametrize(
    ("fault", "way", "key", "phase"),
    [
        ("backward", "loop", "origin", "backward"),
        ("update", "loop", "origin", "optimizer"),
        ("update", "foreach", "origin", "optimizer"),
        ("hook", "loop", "error", "backward"),
    ],
)
def test_a_late_fault_is_told_as_with_full_statistics(script, fault, way, key, phase):
    light, full = (
        report("check", "--stats", each, script, "--", fault, way)[1] for each in ("light", "full")
    )
    assert (light[key]["step"], light[key]["phase"], light["complete"]) == (21, phase, True)
    assert told(light[key]) == told(full[key])


def test_an_inf_that_does_no_harm_is_still_listed(script):
    light, full = (
        report("check", "--stats", each, script, "--", "hidden", "loop")[1] for each in ("light", "full")
    )
    assert light["origin"] is None
    assert [*map(told, light["absorbed"])] == [*map(told, full["absorbed"])] != []


@pytest.mark.parametrize("way", ["loop", "foreach"])
def test_the_weights_are_those_of_a_plain_run(script, way):
    plain = subprocess.run([sys.executable, script, "none", way], capture_output=True, text=True, check=True)
    assert tensorstep("check", "--stats", "light", script, "--", "none", way).stdout.startswith(plain.stdout)
