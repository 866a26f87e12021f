"""`with watch():`, each time in a process of its own."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from launching.project import GUILTY, assert_found, environment_without_tensorstep, write_package
from support import ROOT, report
from tensorstep.api import Run
from warm_python import COLD_PYTHON

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and fork")

SETUP = """\
import pytest, torch
from tensorstep.api import TensorstepError, watch
net = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
def train(steps, loss=lambda y, step: y.square().mean()):
    for step in range(steps):
        optimizer.zero_grad()
        loss(net(torch.ones(3, 4)), step).backward()
        optimizer.step()
def bad_gradient(y, step):
    return (y.abs() * (step != 2)).sqrt().sum()
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write_package(tmp_path))


def output_of(program, setup=SETUP, python=None):
    Path("main.py").write_text(setup + textwrap.dedent(program))
    done = subprocess.run([python or sys.executable, "main.py"], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def test_a_bad_gradient_is_not_applied_and_nothing_is_left_behind():
    output = output_of("""
        import copy, psutil, signal, sys, threading
        from torch.optim import optimizer as optimizers
        def state():
            owners = (torch.nn.Module, torch.autograd, torch.optim.SGD, torch.optim.Optimizer, threading.Thread)
            return (
                [{name: each for name, each in vars(owner).items() if callable(each)} for owner in owners],
                torch._C._len_torch_dispatch_stack(), dict(optimizers._global_optimizer_pre_hooks),
                threading.enumerate(), [*sys.meta_path], [*map(signal.getsignal, signal.valid_signals())],
                psutil.Process().num_fds(),
            )
        start = copy.deepcopy(net.state_dict())
        train(2, bad_gradient)
        sound, before = net.weight.clone(), state()
        for _ in range(2):
            net.load_state_dict(start)
            with watch() as run:
                train(5, bad_gradient)
                print("not reached")
            assert (run.origin.step, run.origin.phase, run.origin.line, run.steps) == (2, "backward", 11, 3)
            assert run.complete and torch.equal(net.weight, sound) and state() == before
        net.load_state_dict(start)
        with watch():
            for _ in range(2):
                try:
                    train(5, bad_gradient)
                except SystemExit:
                    continue
        assert torch.equal(net.weight, sound) and state() == before
        train(1)
    """)
    assert output.count("main.py:11: return (y.abs()") == 3 and "not reached" not in output


def test_watchpoints_statistics_exceptions_and_nesting():
    output = output_of("""
        with watch(stats="full") as run:
            train(3)
            pytest.raises(TensorstepError, run.save, "early.tstep")
        weight = next(name for name in run.nodes if name.endswith("weight") and "grad" not in name.lower())
        assert (run.steps, run.origin, run.complete) == (3, None, True)
        assert (run.value(weight) == net.weight.detach().numpy()).all()
        assert run.history(weight)["max"][-1] == net.weight.max()

        with watch("tensor_too_large:max_gt=1@nothing") as outer:
            with watch("gradient_too_large:abs_mean_gt=0") as inner:
                train(3, lambda y, step: y.sum())
            print("not reached")
        assert inner is outer and (outer.hits[0].watchpoint, outer.hits[0].step) == (2, 0)
        assert "Watchpoint 1 matched no node that ran." in outer.notes

        with pytest.raises(RuntimeError), watch() as run:
            train(3, lambda y, step: y.sum() if step < 1 else y @ y)
        assert (run.error.step, run.error.op) == (1, "aten.mm.default")

        with watch() as run:
            pass
        assert not run.complete
        pytest.raises(TensorstepError, watch, "tensor_big")
    """)
    assert (
        "Nothing found in 3 steps." in output and "failed in step 1" in output and "not reached" not in output
    )


def test_the_manuals_example_runs_with_only_the_packages_that_it_names(tmp_path):
    site = environment_without_tensorstep(tmp_path / "env")
    named = re.search(r"--no-deps.*\npip install (.*)", (ROOT / "docs/install.md").read_text())[1].split()
    needed = [each for each in importlib.metadata.requires("tensorstep") if "extra" not in each]
    for name in {re.match(r"[\w-]+", each)[0] for each in needed} - {*named}:
        for top in {file.parts[0] for file in importlib.metadata.files(name)} - {"..", "__pycache__"}:
            (site / top).unlink(missing_ok=True)
    shutil.copytree(ROOT / "app/tensorstep", site / "tensorstep")
    example = re.search(
        r"## Watch a block.*?```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.S
    )[1]
    assert "main.py:10" in output_of(example, "", tmp_path / "env/bin/python")
    with Run("nan.tstep") as run:
        assert (run.origin.step, run.origin.line) == (1, 10)


def test_torch_may_be_imported_inside_the_block_and_no_heavy_library_is():
    program = """
        import sys
        from tensorstep.api import watch
        finders = [*sys.meta_path]
        with watch():
            pass
        assert sys.meta_path == finders and "torch" not in sys.modules
        with watch() as run:
            from pkg.train import main
            main()
        run.save("run.tstep")
        assert not {"PySide6", "onnx", "onnxruntime", "sklearn"} & {*sys.modules}
    """
    output_of(program, "", COLD_PYTHON)
    assert_found(*report("check", "run.tstep"))
    assert Path("cleaned-0").exists()


def test_a_process_that_is_watched_already_keeps_its_one_report():
    Path("main.py").write_text(
        "from tensorstep.api import watch\nwith watch() as run:\n    from pkg.train import main\n"
        "assert not run.complete\nwith watch():\n    main()"
    )
    assert_found(*report("check", "--", COLD_PYTHON, "main.py"))


def test_a_run_follows_the_children_of_its_script():
    Path("main.py").write_text(
        "import os, torch.multiprocessing as mp\nfrom pkg.train import main\nos.environ['GUILTY_RANK'] = '1'\n"
        "def late_first(rank):\n    sum(range(0 if rank else 10**8))\n    main(rank)\n"
        "mp.start_processes(late_first, nprocs=2, start_method='fork')"
    )
    with Run("main.py") as run:
        run.run()
        assert {key: getattr(run.origin, key) for key in (*GUILTY, "rank")} == {**GUILTY, "rank": 1}
        assert run.history(run.origin.node)["nan"].tolist() == [0, 0, 12]
        run.save("ranks")
    assert report("check", "ranks")[1]["origin"]["rank"] == 1
