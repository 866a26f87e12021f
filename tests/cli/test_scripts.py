"""Scripts from the command line: interpreter, arguments, and a graph that is learnt as it runs."""

import importlib.util
import signal
import subprocess
import sys
import textwrap
import venv
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

from support import ROOT, refusal, report, tensorstep
from tensorstep.api import Run, TensorstepError
from tensorstep.session.interpreter import find_interpreter

EXAMPLE = ROOT / "resources" / "examples" / "train_nan.py"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, shell scripts or signals")


def write(folder, text):
    (folder / "train.py").write_text(textwrap.dedent(text))
    return folder / "train.py"


def environment(folder, *packages):
    """One that has these packages alone, and so no Tensorstep."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for name in packages:
        source = Path(importlib.util.find_spec(name).origin)
        source = source.parent if source.stem == "__init__" else source
        for each in (source, *source.parent.glob(f"{name}.libs")):
            (site / each.name).symlink_to(each)
    return folder


@posix
def test_a_script_runs_in_its_own_environment_with_its_own_arguments(tmp_path):
    needs = ("numpy", "torch", "torchgen", "functorch", "typing_extensions", "sympy", "mpmath")
    folder = environment(tmp_path / "env", *needs)
    assert subprocess.run([folder / "bin/python", "-c", "import tensorstep"], capture_output=True).returncode
    script = write(
        tmp_path,
        """
        import sys, torch
        print(sys.prefix, sys.argv[1:])
        scores = torch.zeros(2).log()
        layer = torch.nn.Linear(2, 3)
        layer(scores.exp())
        layer(torch.ones(4, 5))
        """,
    )
    own = ["--json", "a b", "--", "-h"]
    done = tensorstep("check", script, "--python", folder, "--absorbed", "--", *own)
    assert done.returncode == 3, done.stderr
    assert f"{folder} {own}" in done.stdout
    assert "float32 [4" in done.stdout and "train.py:7" in done.stdout
    assert "train.py:4" in done.stdout.partition("did no harm:")[2]
    assert f'File "{script}", line 7' in done.stderr and "tensorstep/" not in done.stderr


@posix
def test_an_interpreter_is_found_by_name_folder_or_path_and_links_stay(tmp_path, monkeypatch):
    python = environment(tmp_path / "env") / "bin" / "python"
    assert python.is_symlink()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(python.parent))
    monkeypatch.setenv("HOME", str(tmp_path))
    for text in ("python", "env", "env/", "env/bin", "~/env", "env/bin/python"):
        assert find_interpreter(text) == str(python)
    for text, cause in (("pythn", "does not exist"), (".", "holds no"), ("env/pyvenv.cfg", "cannot be run")):
        with pytest.raises(TensorstepError, match=cause):
            find_interpreter(text)


@posix
def test_an_interpreter_that_cannot_serve_is_refused(tmp_path):
    for name, says in (("old", "python 3.9"), ("other", "hello")):
        (tmp_path / name).write_text(f"#!/bin/sh\necho {says}\n")
        (tmp_path / name).chmod(0o755)
    for python, cause in (
        (tmp_path / "old", "is Python 3.9"),
        (tmp_path / "other", "not a working Python"),
        (environment(tmp_path / "bare"), "NumPy is not installed"),
        (environment(tmp_path / "half", "numpy"), "PyTorch is not installed"),
    ):
        assert cause in refusal("check", EXAMPLE, "--python", python)


def test_script_options_in_the_wrong_place_are_refused():
    assert "go after --" in refusal("check", EXAMPLE, "--lr", "1")
    assert "not a .py script" in refusal("check", "demo", "--", "--lr")
    with pytest.raises(TensorstepError, match=r"not a \.py script"):
        Run("demo", python=sys.executable)
    with pytest.raises(TensorstepError, match="are a list"):
        Run(EXAMPLE, arguments="--lr 1")


def test_the_example_is_blamed_on_its_division_and_prints_beside_the_json():
    watches = [
        "--watch",
        "tensor_too_large:max_gt=99@decoder/*",
        "--watch",
        "tensor_too_large:max_gt=99@standardise/mean",
    ]
    code, found = report("check", EXAMPLE, *watches, "--python", sys.executable, "--", "--lr", "0.1")
    origin = found["origin"]
    assert (code, origin["step"], origin["phase"]) == (1, 2, "forward")
    assert "/ std" in EXAMPLE.read_text().splitlines()[origin["line"] - 1]
    assert found["notes"] == [f"The watchpoint '{watches[1]}' matched no node that ran."]
    for page in ("README.md", "docs/find-a-nan.md"):
        assert origin["headline"] in (ROOT / page).read_text(encoding="utf-8")


LATE = """
    import sys, numpy, torch
    layer = torch.nn.Linear(2, 3)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for step in range(3):
        y = layer(torch.randn(4, 2))
        if step == 1:
            numpy.save(sys.argv[1], y.detach())
            y = y.tanh()
        y.sum().backward()
        optimizer.step()
"""


def test_info_shows_the_first_step_of_a_script(tmp_path):
    code, found = report("info", write(tmp_path, LATE))
    ops = found["graphs"][0]["op_types"]
    assert (code, ops["aten.addmm.default"], "aten.tanh.default" in ops) == (0, 1, False)


def test_a_tensor_that_only_a_later_step_has_is_saved(tmp_path):
    script = write(tmp_path, LATE)
    done = tensorstep(
        "tensor", script, "tanh:0", "--step", 1, "-o", tmp_path / "t.npy", "--", tmp_path / "own.npy"
    )
    assert done.returncode == 0, done.stderr
    assert np.allclose(np.load(tmp_path / "t.npy"), np.tanh(np.load(tmp_path / "own.npy")), atol=1e-6)


def test_a_weight_is_saved_as_the_step_left_it(tmp_path):
    script = write(
        tmp_path,
        """
        import torch
        gain = torch.nn.Parameter(torch.zeros(1))
        optimizer = torch.optim.SGD([gain], lr=1)
        for _ in range(3):
            optimizer.zero_grad()
            (gain * 3).sum().backward()
            optimizer.step()
        """,
    )
    done = tensorstep("tensor", script, "gain", "--step", 1, "-o", tmp_path / "t.npy")
    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "t.npy").tolist() == [-6]


def test_the_api_passes_arguments_and_reads_the_zero_that_was_divided_by():
    with Run(EXAMPLE, python=Path(sys.executable), arguments=["--lr", "0"]) as run:
        run.run()
        assert np.flatnonzero(run.value("standardise/std", run.origin.step) == 0).tolist() == [19 % 8]
        assert len(set(run.history("head.weight")["mean"])) == 1


@pytest.mark.parametrize("command", [("export", "-o", "out.svg"), ("open", "--screenshot", "out.png")])
def test_pictures_of_a_script_come_after_its_first_step(tmp_path, command):
    script = write(
        tmp_path,
        """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh())
        for step in range(3):
            open("began", "a").write(str(step))
            model(torch.ones(2))
        """,
    )
    done = tensorstep(command[0], script, *command[1:], cwd=tmp_path)
    assert (done.returncode, (tmp_path / "began").read_text()) == (0, "0"), done.stderr
    assert (b">output<" if command[0] == "export" else b"PNG") in (tmp_path / command[2]).read_bytes()


@posix
@pytest.mark.cold
def test_ctrl_c_leaves_no_process(tmp_path):
    script = write(
        tmp_path,
        """
        import subprocess, sys
        worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
        print("ready")
        worker.wait()
        """,
    )
    command = [sys.executable, "-m", "tensorstep", "check", script]
    # A test run in a shell's background would hand down an ignored SIGINT.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=listen
    ) as check:
        assert check.stdout.readline() == "ready\n"
        assert len(psutil.Process(check.pid).children(recursive=True)) == 2
        check.send_signal(signal.SIGINT)
        # Both hold the pipes, which end only when the last has gone.
        said, complaints = check.communicate(timeout=30)
    assert (check.returncode, "cut short by SIGINT" in said) == (130, True)
    assert "KeyboardInterrupt" in complaints and "tensorstep/" not in complaints
