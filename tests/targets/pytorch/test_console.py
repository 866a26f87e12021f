"""Breakpoints and evaluation through the API, against what the same script does plainly."""

import subprocess
import sys
import textwrap

import pytest

from support import case, report, tensorstep
from tensorstep.api import Run, TensorstepError

pytest.importorskip("torch")

SCRIPT = """\
import random, torch
torch.manual_seed(0), random.seed(0)
model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Dropout(), torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def loss_of(x, scale):
    error = model(x).square().mean()
    # the next line is the first that runs after this one
    return error * scale
for step in range(4):
    loss = loss_of(torch.randn(5, 3), 1 + random.random())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
open(__file__ + ".out", "w").write(repr([each.tolist() for each in model.parameters()]))
"""


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "train.py").write_text(SCRIPT)
    return path


def weights(script):
    return script.with_suffix(".py.out").read_text()


def plain_weights(script, old="", new=""):
    (other := script.with_name("plain.py")).write_text(SCRIPT.replace(old, new))
    subprocess.run([sys.executable, other], check=True)
    return weights(other)


def test_looking_around_changes_nothing(script):
    with Run(script) as run:
        run.break_at("train.py:7", "step == 2")
        run.run()
        nodes = run.nodes
        assert run.evaluate("step, x.shape") == "(2, torch.Size([5, 3]))"
        assert "float32 5×3" in run.evaluate("x")
        run.evaluate("noise = torch.randn(9), random.random(), model(x)")
        assert run.evaluate("torch.autograd.grad(error * 2, error)[0].item()") == "2.0"
        assert (
            run.evaluate("for each in 'ab':\n    print(each, [scale > 0 for _ in x][0])") == "a True\nb True"
        )
        for wrong, words in (
            ("1 / 0", "ZeroDivisionError"),
            ("1 +", "SyntaxError"),
            ("exit()", "SystemExit"),
        ):
            with pytest.raises(TensorstepError, match=words):
                run.evaluate(wrong)
        assert (run.nodes, run.notes) == (nodes, [])
        run.run()
        assert run.steps == 4
    assert weights(script) == plain_weights(script)


def test_an_assignment_changes_the_run_and_marks_it(script, tmp_path):
    with Run(script) as run:
        run.break_at(f"{script}:8", "step == 1")
        run.run()
        run.evaluate("error = error * 3")
        run.run()
        run.save(tmp_path / "run.tstep")
    assert weights(script) == plain_weights(
        script, "error * scale", "(error * 3 if step == 1 else error) * scale"
    )
    found = report("check", tmp_path / "run.tstep")[1]
    assert (found["edited"], found["notes"]) == (True, ["The run was edited in step 1: error = error * 3"])
    with Run(tmp_path / "run.tstep") as recorded, pytest.raises(TensorstepError, match="never runs"):
        recorded.evaluate("1")


def test_a_breakpoint_that_cannot_work_is_refused(script):
    with Run(script) as run:
        for where, condition, words in (
            ("train.py", None, "FILE:LINE"),
            ("other.py:3", None, "no file other.py"),
            ("train.py:99", None, "no code at line 99"),
            ("train.py:8", "x = 1", "not a Python expression"),
        ):
            with pytest.raises(TensorstepError, match=words):
                run.break_at(where, condition)
        run.break_at("train.py:8", "missing > 1")
        run.run()
        assert run.evaluate("step") == "0" and "NameError" in run.notes[0]


def test_the_frames_of_an_exception_can_be_read(script):
    script.write_text(SCRIPT.replace("error * scale", "error * scale / (2 - step)[:1]"))
    with Run(script) as run:
        run.run()
        assert run.error.line == 8 and run.evaluate("x.shape[0]") == "5"


def test_the_guilty_values_outlive_their_frame(tmp_path):
    (script := tmp_path / "root.py").write_text(
        textwrap.dedent("""\
        import torch
        model = torch.nn.Linear(2, 2)
        def length(y):
            squared = (y * 0).sum(1)
            return squared.sqrt()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        length(model(torch.ones(3, 2))).sum().backward()
        optimizer.step()
        """)
    )
    with Run(script) as run:
        run.run()
        assert (
            run.evaluate("squared.tolist(), op_output.isinf().all().item()").replace("-", "")
            == "([0.0, 0.0, 0.0], True)"
        )


def test_a_call_of_breakpoint_pauses_a_run_but_is_plain_under_check():
    script = case("unharmed/breakpoint_call.py")
    with Run(script) as run:
        run.run()
        assert run.evaluate("step") == "2"
        run.run()
        assert (run.steps, run.error) == (4, None)
    done = tensorstep("check", script, input="p step\nc\n")
    assert done.returncode == 0 and "(Pdb) 2" in done.stdout
