"""Steps and phases are those that the script's author would name."""

import textwrap

import pytest

from support import report
from tensorstep.api import Run

MODEL = """\
import torch
from torch import nn
model = nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2)), nn.Linear(2, 1))
"""
LOOP = """
for step in range(4):
    loss = model(torch.ones(3, 2) / (step != FAULT)).sum()
    model.zero_grad()
    loss.backward()
    UPDATE
"""
OPTIMIZER = "optimizer = torch.optim.SGD(model.parameters(), 0.1)"
DRY_RUNS = "for _ in range(3): model(torch.ones(1, 2))\n"
KINDS = {
    "built with a forward pass": (OPTIMIZER, "optimizer.step()"),
    "dry runs first": (DRY_RUNS + OPTIMIZER, "optimizer.step()"),
    "validation first": (
        f"{OPTIMIZER}\nwith torch.no_grad(): [model(torch.ones(2)) for _ in range(2)]",
        "optimizer.step()",
    ),
    "updated by hand": (DRY_RUNS, "for each in model.parameters(): each.data -= 0.1 * each.grad"),
}


def write(folder, text):
    (folder / "train.py").write_text(text)
    return folder / "train.py"


@pytest.mark.parametrize("kind", KINDS)
def test_only_updates_count(tmp_path, kind):
    before, update = KINDS[kind]
    text = MODEL + before + LOOP.replace("UPDATE", update)
    code, found = report(
        "check", write(tmp_path, text.replace("FAULT", "-1")), "--record", tmp_path / "run.tstep"
    )
    assert (code, found["steps"]) == (0, 4)
    with Run(tmp_path / "run.tstep") as recorded:
        assert recorded.history("loss")["step"].tolist() == [0, 1, 2, 3]
        assert sorted(set(recorded.history("1.weight")["step"])) == [-1, 0, 1, 2, 3]
    assert report("check", write(tmp_path, text.replace("FAULT", "2")))[1]["origin"]["step"] == 2


@pytest.mark.parametrize(
    ("line", "phase"),
    [
        ("weight = 1 / labels.sum()", "forward"),
        ("x = x / labels.sum()", "data"),
        ("weight = torch.tensor(1.0) / (2 - step)", "forward"),
    ],
)
def test_a_loss_weight_is_not_data(tmp_path, line, phase):
    loop = f"""
        for step in range(3):
            x, labels, weight = torch.ones(3, 2), torch.full((3, 1), 2.0 - step), 1
            {line}
            ((model(x) - labels).square() * weight).mean().backward()
            optimizer.step()
    """
    origin = report("check", write(tmp_path, MODEL + OPTIMIZER + textwrap.dedent(loop)))[1]["origin"]
    assert (origin["step"], origin["line"], origin["phase"]) == (2, 7, phase)
