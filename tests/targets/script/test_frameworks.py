"""What holds for JAX and MindSpore alike. A script's comment, such as `# step 3, forward`, marks its fault."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from plain_runs import printed_both_ways
from support import ROOT, case, mindspore_python, refusal, report, tensorstep
from tensorstep.api import Run

SCRIPTS = {
    "jax": ROOT / "tests/targets/jax/scripts",
    "mindspore": ROOT / "tests/targets/mindspore_script/scripts",
}
CASES = {
    "jax": ["alignment", "bead_chain", "house_prices", "next_token", "ok_policy", "ranker"],
    "mindspore-live": ["sensors"],
}
# The same model, data and lines in both. It prints the weight and its gradient as each step ends.
LINEAR = {
    "jax": """\
import sys, jax, numpy as np
weights = {"weight": np.ones((1, 3), "f4")}
gradient_of = jax.jit(jax.grad(lambda weights, x: ((x @ weights["weight"].T) ** 2).mean()))
update = jax.jit(lambda weights, gradients: jax.tree.map(lambda w, g: w - 0.125 * g, weights, gradients))
def train(x):
    global weights
    weights = update(weights, gradients := gradient_of(weights, x))
    return weights["weight"], gradients["weight"]
""",
    "mindspore": """\
import sys, mindspore as ms, numpy as np
net = ms.nn.Dense(3, 1, weight_init="ones", has_bias=False)
gradient_of = ms.grad(lambda x: (net(x) ** 2).mean(), None, net.trainable_params())
update = ms.nn.SGD(net.trainable_params(), 0.125)
def train(x):
    x = ms.Tensor(x)
    update(gradients := gradient_of(x))
    return net.weight, gradients[0]
""",
}
LOOP = """\
scale = float(sys.argv[1]) if sys.argv[1:] else 1
for step in range(4):
    x = np.random.default_rng(step).random((4, 3), "f4") * np.float32(scale if step == 2 else 1)
    print([np.asarray(each).tolist() for each in train(x)])
"""


class Linear(NamedTuple):
    script: Path
    python: str

    def plainly(self, *arguments):
        """By step, the weight and its gradient."""
        done = subprocess.run([self.python, self.script, *arguments], capture_output=True, check=True)
        return np.float32([json.loads(line) for line in done.stdout.splitlines()])


def python_for(framework):
    return sys.executable if framework == "jax" else mindspore_python()


def scripts(pattern):
    found = [(name, path) for name, folder in SCRIPTS.items() for path in sorted(folder.glob(pattern))]
    return pytest.mark.parametrize(("framework", "script"), found, ids=[f"{a}-{b.stem}" for a, b in found])


@pytest.fixture(params=LINEAR)
def linear(request, tmp_path):
    (script := tmp_path / "train.py").write_text(LINEAR[request.param] + LOOP)
    return Linear(script, python_for(request.param))


def place(found):
    origin = found["origin"] or {}
    return [origin.get(key) for key in ("step", "phase", "line")]


@scripts("bad_*.py")
@pytest.mark.long
def test_a_fault_is_placed_at_its_step_phase_and_line(framework, script):
    ((line, mark),) = [
        (number, found)
        for number, text in enumerate(script.read_text().splitlines(), 1)
        if (found := re.search(r"# step (\d+), (\w+)", text))
    ]
    code, found = report("check", script, "--python", python_for(framework))
    assert (code, place(found), found["complete"]) == (1, [int(mark[1]), mark[2], line], True)
    assert (found["origin"]["file"], len(found["origins"])) == (str(script), 1)
    assert found["origin"]["why"]


@scripts("ok_*.py")
@pytest.mark.long
def test_a_healthy_script_is_quiet_and_prints_the_same_bits(framework, script):
    plain, watched = printed_both_ways(script, python=python_for(framework))
    assert plain and [line for line in watched if not line.startswith(("Harmless", " "))] == plain


@pytest.mark.parametrize(("folder", "name"), [(folder, name) for folder in CASES for name in CASES[folder]])
@pytest.mark.long
def test_the_shared_cases(folder, name):
    wanted = json.loads(Path(case(f"{folder}/expected.json")).read_text())[f"{name}.py"]
    code, found = report("check", case(f"{folder}/{name}.py"), "--python", python_for(folder))
    assert (code, place(found)) == (not wanted["healthy"], [wanted[key] for key in ("step", "phase", "line")])


def test_a_recording_has_the_weights_and_gradients_of_a_plain_run(linear, tmp_path):
    done = tensorstep("check", linear.script, "--python", linear.python, "--record", tmp_path / "run.tstep")
    assert done.returncode == 0, done.stdout + done.stderr
    wanted = linear.plainly()
    with Run(tmp_path / "run.tstep") as run:
        assert run.steps == 4
        for at, name in enumerate(["weight", "weight.grad"]):
            history = run.history(name)
            assert history["max"][history["step"] >= 0] == pytest.approx(wanted[:, at].max((1, 2)), rel=1e-6)


def test_two_runs_are_compared(linear, tmp_path):
    for name, scale in (("a", 1), ("b", 3)):
        tensorstep(
            "check",
            linear.script,
            "--python",
            linear.python,
            "--record",
            tmp_path / f"{name}.tstep",
            "--",
            scale,
        )
    done = tensorstep("compare", tmp_path / "a.tstep", tmp_path / "b.tstep")
    assert (done.returncode, "step 2" in done.stdout.splitlines()[0]) == (1, True), done.stdout


def test_a_watchpoint_on_gradients_is_hit_with_the_plain_value(linear):
    wanted = abs(linear.plainly("100")[2, 1]).max()
    code, found = report(
        "check",
        linear.script,
        "--python",
        linear.python,
        "--watch",
        "gradient_too_large:max_gt=1000",
        "--",
        "100",
    )
    (hit,) = found["hits"]
    assert (code, hit["step"], hit["actual"]) == (1, 2, pytest.approx(wanted, rel=1e-6))


def test_a_line_breakpoint_and_the_console(linear):
    with Run(linear.script, python=linear.python) as run:
        run.break_at("train.py:11", "step == 2")
        run.run()
        nodes = run.nodes
        assert run.evaluate("step") == "2"
        assert "float32 1×3" in run.evaluate("(net.weight if 'net' in dir() else weights['weight']) * 2")
        assert run.nodes == nodes
        run.evaluate("scale = float('inf')")
        run.run()
        assert (run.origin.step, run.origin.phase) == (2, "data")


def test_any_command_is_followed(linear, tmp_path):
    wrapper = f"cd {tmp_path} && {linear.python} -m train 1e30"
    code, found = report("check", "--", "sh", "-c", wrapper)
    assert (code, found["origin"]["step"], found["origin"]["line"], found["complete"]) == (1, 2, 3, True)
    assert "Exception ignored" not in tensorstep("check", "--", "sh", "-c", wrapper).stderr


def test_ending_at_a_fault_prints_nothing_more(linear):
    done = tensorstep("check", linear.script, "--python", linear.python, "--", "1e30")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr


def test_an_exception_is_placed_at_its_line(linear):
    linear.script.write_text(linear.script.read_text().replace("(4, 3)", "(4, 3 + step // 2)"))
    code, found = report("check", linear.script, "--python", linear.python)
    assert (code, found["error"]["step"], found["error"]["line"]) == (3, 2, 3)


def test_training_on_a_second_thread_is_not_cleared(linear):
    more = "import threading\nthreading.Thread(target=train, args=(x[:2] * np.nan,)).start()\n"
    linear.script.write_text(linear.script.read_text() + more)
    code, found = report("check", linear.script, "--python", linear.python)
    assert code != 0 and (found["origin"] or not found["complete"])


@pytest.mark.parametrize("package", ["jax", "mindspore", "torch"])
@pytest.mark.cold
def test_an_untried_version_is_refused_in_a_sentence(package, tmp_path):
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").write_text("__version__ = '0.4.30'")
    (tmp_path / "train.py").write_text(f"import {package}")
    assert re.search(
        r"needs \w+ \d\.\d+( or later)?, and .* has 0.4.30", refusal("check", tmp_path / "train.py")
    )
