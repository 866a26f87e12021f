"""The same NaN is found, at the same step and line, however its job is started."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

from launching.project import (
    LOOPBACK_ONLY,
    assert_found,
    environment_without_tensorstep,
    torchrun,
    write,
    write_package,
)
from support import refusal, report, tensorstep
from warm_python import COLD_PYTHON

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links, shell scripts and fork")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write_package(tmp_path))
    for name, value in LOOPBACK_ONLY.items():
        monkeypatch.setenv(name, value)


def files_in(folder):
    return {path for path, *_ in os.walk(folder) if "__pycache__" not in path}, sorted(os.listdir(folder))


def test_a_console_script_of_an_installed_package_in_an_environment_without_tensorstep(tmp_path, monkeypatch):
    site = environment_without_tensorstep(tmp_path / "env")
    shutil.move("pkg", site)
    (site / "sitecustomize.py").write_text("import os; open('customised', 'a').close()")
    python = tmp_path / "env/bin/python"
    script = write("env/bin/train", f"#!{python}\nimport sys\nfrom pkg.train import main\nsys.exit(main())\n")
    assert subprocess.run([python, "-E", "-c", "import tensorstep"], capture_output=True).returncode
    os.remove("customised")
    before = files_in(site)
    assert_found(*report("check", "--", script))
    assert Path("customised").exists() and Path("cleaned-0").exists()
    assert files_in(site)[0] == before[0] and {*os.listdir(site)} - {*before[1]} <= {"__pycache__"}


def test_an_installed_package_is_the_users_own_if_it_is_started_or_named(tmp_path, monkeypatch):
    shutil.move("pkg", (site := tmp_path / "site-packages") / "pkg")
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert_found(*report("check", "--", sys.executable, "-m", "pkg.train"))
    script = write("run.py", "from pkg.train import main\nmain()")
    assert report("check", script)[1]["origin"]["file"] == str(script)
    assert_found(*report("check", script, "--package", "pkg"))


def test_a_shell_script_stops_at_the_finding():
    write("prepare.py", "import torch\ntorch.save(torch.ones(2) * 2, 'data.pt')")
    write("train.py", "from pkg.train import main\nmain()")
    shell = write(
        "run.sh", f"#!/bin/sh\n{sys.executable} prepare.py\n{sys.executable} train.py\ntouch published"
    )
    assert_found(*report("check", "--record", "run.tstep", "--", shell))
    assert Path("cleaned-0").exists() and not Path("published").exists()
    assert_found(*report("check", "run.tstep"))


def test_torchrun_gives_one_report_and_a_folder_of_ranks(monkeypatch):
    monkeypatch.setenv("GUILTY_RANK", "1")
    write("train.py", "from pkg.train import main\nmain()")
    assert_found(*report("check", "--record", "run", "--", *torchrun("train.py")), 1, (0, 1))
    assert sorted(os.listdir("run")) == ["rank-0.tstep", "rank-1.tstep"]
    assert Path("cleaned-0").exists() and Path("cleaned-1").exists()
    assert_found(*report("check", "run"), 1, (0, 1))


@pytest.mark.parametrize(("options", "steps"), [((), 4), (("--steps", 2), 2)])
def test_a_healthy_torchrun_job_is_complete(monkeypatch, options, steps):
    monkeypatch.setenv("GUILTY_RANK", "9")
    write("train.py", "from pkg.train import main\nmain()")
    code, found = report("check", *options, "--", *torchrun("train.py"))
    assert (code, found["ranks"], found["steps"], found["notes"]) == (0, [0, 1], steps, [])


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_the_children_of_a_script_are_ranks_by_order(monkeypatch, method):
    monkeypatch.setenv("GUILTY_RANK", "1")
    script = write(
        "train.py",
        f"""
        import torch.multiprocessing as mp
        from pkg.train import main
        if __name__ == "__main__":
            mp.start_processes(main, nprocs=2, start_method="{method}")
        """,
    )
    assert_found(*report("check", script), 1, (0, 1))
    if method == "fork":
        monkeypatch.setenv("GUILTY_RANK", "9")
        code, found = report("check", script)
        assert (code, found["ranks"], found["divergence"]) == (0, [0, 1], None)


def test_an_exception_in_a_child_names_its_rank_and_op():
    script = write(
        "train.py",
        """
        import torch, torch.multiprocessing as mp
        def main(rank):
            torch.nn.Linear(2, 1)(torch.ones(1, 2 + rank))
        mp.start_processes(main, nprocs=2, start_method="fork")
        """,
    )
    code, found = report("check", script)
    assert (code, found["error"]["line"], found["error"]["op"]) == (3, 3, "aten.addmm.default")


def test_a_thread_that_trains_is_watched():
    assert_found(
        *report(
            "check",
            write("train.py", "import threading, pkg.train\nthreading.Thread(target=pkg.train.main).start()"),
        )
    )


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_loader_workers_are_no_ranks(method):
    script = write(
        "train.py",
        f"""
        import torch
        class Rows(torch.utils.data.Dataset):
            embed = torch.nn.Linear(2, 2).requires_grad_(False)
            def __len__(self): return 2
            def __getitem__(self, index): return self.embed(torch.ones(2))
        if __name__ == "__main__":
            model = torch.nn.Linear(2, 1)
            for x in torch.utils.data.DataLoader(Rows(), num_workers=1, multiprocessing_context="{method}"):
                model(x)
        """,
    )
    code, found = report("check", "--", sys.executable, script)
    assert (code, found["ranks"], found["steps"]) == (0, [0], 2)


def test_hydra_and_an_exception_that_it_catches():
    if not find_spec("hydra"):
        pytest.skip("Hydra is not installed")
    script = write(
        "train.py",
        """
        import hydra
        from pkg.train import main

        @hydra.main(version_base=None)
        def app(config):
            if config.get("fail"):
                raise ValueError("no such data set")
            main()

        app()
        """,
    )
    assert_found(*report("check", "--", sys.executable, script, "+lr=0.1", "hydra.job.chdir=True"))
    code, found = report("check", "--", sys.executable, script, "+fail=true")
    assert code == 3 and "ValueError: no such data set" in found["error"]["message"]


def test_pytest():
    write("test_it.py", "from pkg.train import main\ndef test_training():\n    main()")
    plugins_off = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert_found(*report("check", "--", sys.executable, "-m", "pytest", "-q", "test_it.py", env=plugins_off))


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (["true"], "started no Python"),
        ([COLD_PYTHON, "-c", "pass"], "imported PyTorch"),
        ([COLD_PYTHON, "-I", "-c", "pass"], "-I"),
        ([sys.executable, "-c", "import torch"], "ran no op"),
    ],
)
def test_a_run_of_which_nothing_was_watched_says_why(command, why):
    code, found = report("check", "--", *command)
    assert (code, found["complete"], why in found["notes"][0]) == (4, False, True)


def test_an_interpreter_that_is_too_old_runs_on_and_is_named():
    write("torch.py", "")
    pretend = "import sys; sys.version_info = (3, 8, 0); import torch; print('ran')"
    done = tensorstep("check", "--", COLD_PYTHON, "-c", pretend)
    assert (done.returncode, done.stdout.splitlines()[0], "3.10 or later" in done.stdout) == (4, "ran", True)


def test_a_process_without_a_framework_loads_nothing_of_ours():
    listing = "import sys; print(sorted(sys.modules), sys.path)"
    plain = subprocess.run([COLD_PYTHON, "-c", listing], capture_output=True, text=True).stdout
    watched = tensorstep("check", "--", COLD_PYTHON, "-c", listing).stdout.splitlines()[0]
    assert watched.replace("'sitecustomize', ", "") == plain.strip().replace("'sitecustomize', ", "")


def test_a_command_that_fails_or_cannot_start():
    code, found = report("check", "--", "sh", "-c", "exit 7")
    assert (code, found["error"]["message"]) == (3, "The command exited with code 7.")
    assert "Cannot start no-such-program" in refusal("check", "--", "no-such-program")
    assert "TARGET" in refusal("check")
    script = write("train.py", "import torch\ntorch.nn.Linear(2, 1)(torch.ones(1, 3))")
    code, found = report("check", "--", "sh", "-c", f"{sys.executable} {script}; true")
    assert (code, found["error"]["line"]) == (3, 2)


def test_a_crash_under_a_command_has_its_line():
    script = write(
        "train.py", "import ctypes, torch\ntorch.nn.Linear(2, 1)(torch.ones(2))\nctypes.string_at(0)"
    )
    code, found = report("check", "--", sys.executable, script)
    assert (code, found["error"]["line"]) == (3, 3)


def test_the_torchrun_console_script(monkeypatch):
    monkeypatch.setenv("GUILTY_RANK", "1")
    program = shutil.which("torchrun", path=sysconfig.get_path("scripts"))
    assert_found(*report("check", "--", program, *torchrun("-m", "pkg.train")[3:]), 1, (0, 1))


def test_slurms_variables_number_the_ranks(monkeypatch):
    monkeypatch.setenv("GUILTY_RANK", "0")
    write("train.py", "import os, pkg.train\npkg.train.main(int(os.environ['SLURM_PROCID']))")
    srun = write(
        "srun",
        """
        #!/bin/sh
        export SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID=0
        SLURM_PROCID=1 "$@" && SLURM_PROCID=0 "$@"
        """,
    )
    assert_found(*report("check", "--", srun, sys.executable, "train.py"), 0, (0, 1))


def test_a_wrapper_that_replaces_pythonpath_is_told_how_to_keep_it():
    command = ["check", "--", "sh", "-c", f"export PYTHONPATH=.$0; {sys.executable} -m pkg.train"]
    code, found = report(*command, "")
    assert (code, found["complete"], ":$PYTHONPATH" in found["notes"][0]) == (4, False, True)
    assert_found(*report(*command[:-1], command[-1].replace("$0", ":$PYTHONPATH")))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_process_under_a_shell(number):
    write(
        "train.py",
        """
        import signal, torch
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for step in range(3):
            torch.nn.Linear(2, 1)(torch.ones(2)).sum().backward()
        print("ready", flush=True)
        signal.pause()
        """,
    )
    line = f"{sys.executable} train.py; touch published"
    command = [sys.executable, "-m", "tensorstep", "check", "--", "sh", "-c", line]
    heeds = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a test run in the background ignores it
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heeds) as check:
        assert check.stdout.readline() == "ready\n"
        check.send_signal(number)
        assert check.stdout.read().count(f"cut short by {number.name}") == 1
    assert (check.returncode, Path("published").exists()) == (128 + number, False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_process_that_is_shut_out_is_named_though_another_was_watched():
    watched = f"GUILTY_RANK=9 {sys.executable} -m pkg.train"
    code, found = report("check", "--", "sh", "-c", f"{watched}; PYTHONPATH=. {COLD_PYTHON} -m pkg.train")
    assert (code, found["steps"], found["complete"]) == (4, 4, False)
    assert "-m pkg.train" in found["notes"][0]
