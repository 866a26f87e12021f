"""A rescue is judged by plain PyTorch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ranks.launching import ENVIRONMENT, JOB, free_port
from support import refusal, report, tensorstep

SCRIPT = Path(__file__).with_name("training.py")
PACES = pytest.mark.parametrize("pace", [["--guard"], []], ids=["guarded", "traced"])
# It follows the README's own lines of code.
JUDGE = """
import os, sys, torch
sys.path.insert(0, sys.argv[1])
from training import Training
from torch.testing import assert_close
fault, source = sys.argv[2:]
same = lambda a, b: assert_close(a, b, rtol=0, atol=0, equal_nan=True)
gradients = lambda run: [each.grad for each in run.model.parameters()]

plain = Training(fault, source).run(3)
weights = {name: each.clone() for name, each in plain.model.state_dict().items()}
outputs = []
plain.model.register_forward_hook(lambda *call: outputs.append(call[-1]))
plain.called = plain.model
try:
    plain.gradients(3)
except ValueError:
    pass

again = Training(fault, "")
model, optimizer, scheduler = again.model, again.optimizer, again.scheduler
code = [line[4:] for line in open("README.txt") if line.startswith("    ")]
exec("".join(code[:-3]))
same(model.state_dict(), weights)
same(optimizer.state_dict()["state"], plain.optimizer.state_dict()["state"])
assert scheduler.state_dict() == plain.scheduler.state_dict()
if fault != "exception":
    again.gradients(3, [each for each in load("batch.pt")["batch"] if each.shape == (6, 4)] or None)
    same(gradients(again), gradients(plain))
    assert any(each.isnan().any() for each in gradients(again))
exec("".join(code[-3:]))
same(output, outputs[0])
"""


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("pace", "fault", "source"),
    [
        (["--guard"], "forward", "randn"),
        (["--guard"], "backward", "loader"),
        (["--guard"], "backward", "compiled"),
        (["--guard"], "exception", "randn"),
        ([], "forward", "loader"),
        ([], "backward", "randn"),
    ],
)
def test_it_has_the_weights_before_the_step_and_reproduces_the_fault(tmp_path, pace, fault, source):
    code, found = report("check", SCRIPT, *pace, "--rescue", "out", "--", fault, source, cwd=tmp_path)
    (folder,) = (tmp_path / "out").iterdir()
    (note,) = [each for each in found["notes"] if str(folder) in each]
    assert (code, folder.name, "last sound" in note) == (3 if fault == "exception" else 1, "step-3", True)
    python("-c", JUDGE, SCRIPT.parent, fault, source, cwd=folder)


@PACES
def test_weights_that_the_update_spoilt_are_never_called_sound(tmp_path, pace):
    (note,) = report("check", SCRIPT, *pace, "--rescue", tmp_path, "--", "update", "randn")[1]["notes"]
    folder = tmp_path / "step-3"
    assert (folder / "spoilt-weights.pt").exists() and not (folder / "weights.pt").exists()
    for text in (note, " ".join((folder / "README.txt").read_text().split())):
        assert "ALREADY SPOILT" in text and "sound" not in text.replace(str(tmp_path), "")


@PACES
def test_saving_changes_nothing_and_overwrites_nothing(tmp_path, pace):
    (earlier := tmp_path / "step-0").mkdir()
    (earlier / "weights.pt").write_text("earlier")
    watch = ["--watch", "tensor_too_large:max_gt=0@loss", "--keep-going"]
    done = tensorstep("check", SCRIPT, *pace, *watch, "--rescue", tmp_path, "--", "none", "loader")
    assert python(SCRIPT, "none", "loader") in done.stdout
    assert sorted(os.listdir(tmp_path)) == ["step-0", "step-0-2"]
    assert (earlier / "weights.pt").read_text() == "earlier"


def test_a_rescue_that_fails_leaves_nothing_and_the_finding_stands(tmp_path):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
    (script := tmp_path / "train.py").write_text(full_disk + SCRIPT.read_text())
    code, found = report("check", script, "--guard", "--rescue", tmp_path / "out", "--", "forward", "randn")
    assert (code, found["origin"]["step"], os.listdir(tmp_path / "out")) == (1, 3, [])
    assert "could not be saved" in found["notes"][0]


def test_a_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write in" in refusal("check", SCRIPT, "--rescue", tmp_path / "file" / "out")
    assert "not a script" in refusal("check", "demo", "--rescue", tmp_path)


def check_two_ranks(folder, script, *options, **variables):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", free_port(), script]
    environment = {**os.environ, **ENVIRONMENT, **variables}
    code, found = report("check", *options, "--rescue", ".", "--", *torchrun, env=environment, cwd=folder)
    assert (code, sum("last sound" in each for each in found["notes"])) == (1, 2), found


def test_each_rank_has_its_folder(tmp_path):
    check_two_ranks(tmp_path, JOB, "--guard", FAULT="nan")
    python(
        "-c",
        "import torch; a, b = (torch.load(f'rank-{n}/step-2/weights.pt', weights_only=True) for n in (0, 1));"
        "torch.testing.assert_close(a, b); assert not any(each.startswith('module.') for each in a)",
        cwd=tmp_path,
    )


@PACES
def test_a_sharded_model_is_saved_as_local_shards(tmp_path, pace):
    check_two_ranks(tmp_path, SCRIPT.with_name("sharded.py"), *pace)
    python(
        "-c",
        "import torch; load = lambda name: torch.load(name, weights_only=True)\n"
        "for n in 0, 1: torch.testing.assert_close(load(f'rank-{n}/step-2/weights.pt'), load(f'{n}.pt'));"
        "assert load(f'rank-{n}/step-2/optimizer.pt')['state'][0]['exp_avg'].shape == (4, 4)",
        cwd=tmp_path,
    )
