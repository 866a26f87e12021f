"""Scripts on a device that is as strict as a GPU. mock_device.cpp says in which ways."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from diagnosing import diagnosed, kinds_and_lines
from support import case, report, run, tensorstep
from tensorstep.api import Run
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(600),
    pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++"),
]
HERE = Path(__file__).parent
GPT2, WAYS = HERE / "gpt2.py", HERE.parent / "guard/ways.py"
EITHER_PACE = pytest.mark.parametrize("pace", [(), ("--guard",)], ids=["traced", "guarded"])


@pytest.fixture(scope="module", autouse=True)
def mock_device(tmp_path_factory):
    torch, library = Path(find_spec("torch").origin).parent, tmp_path_factory.mktemp("device") / "mock.so"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{torch}/include", f"-L{torch}/lib"]
    subprocess.run(
        ["g++", *flags, HERE / "mock_device.cpp", "-lc10", "-ltorch_cpu", "-o", library], check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOCK_DEVICE", str(library))
        patch.setenv("PYTHONPATH", str(HERE))
        yield


def on_the_device(script, folder):
    """A copy whose tensors are on the device by default, with its lines where they were."""
    copy = folder / Path(script).name
    copy.write_text(
        f"import mock_device, torch; torch.set_default_device('mock'); {Path(script).read_text()}"
    )
    return copy


def printed(text, word):
    (line,) = (each for each in text.splitlines() if each.startswith(word))
    return line.removeprefix(word).strip()


def plainly(*arguments):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True
    ).stdout


@EITHER_PACE
def test_a_fault_in_transformers_is_explained_and_the_run_is_unchanged(pace):
    done = tensorstep("check", "--json", "--keep-going", *pace, GPT2, "--", "mock", 3)
    found = json.loads(done.stdout)
    assert (done.returncode, found["complete"], found["notes"]) == (1, True, [])
    origin = found["origin"]
    assert (origin["step"], origin["phase"], origin["sample"]["index"]) == (3, "backward", 13)
    assert "slope is infinite" in GPT2.read_text().splitlines()[origin["line"] - 1]
    assert printed(done.stderr, "STATE") == printed(plainly(GPT2, "mock", 3), "STATE")


def test_the_guard_waits_for_the_device_once_in_each_of_ten_steady_steps():
    assert printed(plainly(GPT2, "mock", -1), "TRANSFERS") == "0"
    assert printed(tensorstep("check", "--guard", GPT2, "--", "mock", -1).stdout, "TRANSFERS") == "10"


def test_a_seed_that_only_the_device_draws_from_is_seen_to_repeat(tmp_path):
    (script := tmp_path / "train.py").write_text(
        "import mock_device, torch\n"
        "model = torch.nn.Linear(4, 1).to('mock')\n"
        "optimizer = torch.optim.SGD(model.parameters(), 0.1)\n"
        "for step in range(4):\n"
        "    torch.manual_seed(0)\n"
        "    optimizer.zero_grad()\n"
        "    model(torch.rand(4, device='mock')).square().backward()\n"
        "    optimizer.step()\n"
    )
    assert kinds_and_lines(report("check", script)[1]) == [("repeated-randomness", 5)]


def test_a_recording_has_the_values_and_statistics_of_the_device(tmp_path):
    (script := tmp_path / "step.py").write_text(
        "import mock_device, numpy, torch\n"
        "model = torch.nn.Linear(4, 3).to('mock')\n"
        "output = model(torch.randn(5, 4, device='mock'))\n"
        "numpy.save(__file__, output.detach().cpu().numpy())\n"
        "output.log().sum().backward()\n"
    )
    report("check", script, "--record", tmp_path / "run.tstep")
    expected = np.load(f"{script}.npy")
    with Run(tmp_path / "run.tstep") as recorded:
        assert np.array_equal(recorded.value("addmm", 0), expected)
        history = recorded.history("addmm")
    assert np.allclose([history[name][0] for name in ("max", "mean")], [expected.max(), expected.mean()])


@pytest.mark.parametrize("way", ["plain", "accumulation", "closure", "by_hand", "checkpoint"])
def test_a_replay_has_the_default_device_and_puts_its_generator_back(tmp_path, way):
    script = on_the_device(WAYS, tmp_path)
    done = tensorstep("check", "--json", "--guard", "--keep-going", script, "--", way, 3)
    origin = json.loads(done.stdout)["origin"]
    assert "slope is infinite" in WAYS.read_text().splitlines()[origin["line"] - 1]
    assert printed(done.stderr, "STATE") == printed(plainly(script, way, 3), "STATE")


HOOKED = """\
import mock_device, threading, torch
model = torch.nn.Linear(4, 1).to("mock")
def clip(gradient):
    return gradient.clamp(-1, 1)
for step in range(2):
    output = model(torch.ones(4, device="mock"))
    output.register_hook(clip)
    output.exp().backward()
    done = step
"""


def test_a_pause_in_a_backward_op_has_the_frames_of_the_script_and_steps_on_from_there(tmp_path):
    (script := tmp_path / "train.py").write_text(HOOKED)
    with Session(Launch(str(script), breakpoints=[])) as session:
        while not (session.status.current and session.program.nodes[session.status.current].forward):
            run(session, ops=1)
        is_main = "threading.get_ident() == threading.main_thread().ident"
        assert session.ask_console("evaluate", source=f"step, {is_main}")["text"] == "(0, False)"
        run(session, line="over")
        assert [line for _, line, *_ in session.ask_console("frames")["frames"]] == [9]


def test_a_breakpoint_in_a_hook_is_hit(tmp_path):
    (script := tmp_path / "train.py").write_text(HOOKED)
    with Run(script) as debugged:
        debugged.break_at("train.py:4", "step == 1")
        debugged.run()
        assert debugged.evaluate("step, gradient.item() == output.exp().item()") == "(1, True)"


def test_an_exception_in_a_hook_has_the_backward_phase(tmp_path):
    (script := tmp_path / "train.py").write_text(HOOKED.replace("gradient.clamp(-1, 1)", "1 / 0"))
    code, found = report("check", script)
    assert (code, found["error"]["phase"], found["error"]["line"]) == (3, "backward", 4)


def test_a_rescue_has_the_generator_of_the_device(tmp_path):
    (script := tmp_path / "step.py").write_text(
        "import mock_device, torch\n"
        "model = torch.nn.Linear(4, 1).to('mock')\n"
        "optimizer = torch.optim.SGD(model.parameters(), 0.1)\n"
        "for step in range(3):\n"
        "    print('DRAWN' * (step == 2), (x := torch.rand(4, device='mock')).tolist())\n"
        "    (model(x) / (step - 2)).backward()\n"
        "    optimizer.step()\n"
    )
    done = tensorstep("check", "--guard", "--rescue", tmp_path, script)
    folder = tmp_path / "step-2"
    code = "".join(
        line[4:] for line in (folder / "README.txt").read_text().splitlines(True) if line[:4] == "    "
    )
    (again := folder / "again.py").write_text(
        f"import mock_device, os, torch; os.chdir({str(folder)!r})\n"
        "model = torch.nn.Linear(4, 1); optimizer = torch.optim.SGD(model.parameters(), 0.1)\n"
        f"{code.partition('call = ')[0]}print('DRAWN', torch.rand(4, device='mock').tolist())"
    )
    assert printed(plainly(again), "DRAWN") == printed(done.stdout, "DRAWN")


@pytest.mark.parametrize("guard", [False, True], ids=["traced", "guarded"])
def test_silent_faults_are_named_and_look_alikes_left_alone(tmp_path, guard):
    expected = json.loads(Path(case("silent/expected.json")).read_text())
    # One makes its data with NumPy, and the mock has no kernel for the other's LSTM.
    del expected["loss_broadcast_a.py"], expected["ok_samples_mixed.py"]
    results = diagnosed([on_the_device(case(f"silent/{name}"), tmp_path) for name in expected], guard=guard)
    for script, result in results.items():
        answer = expected[script.name]
        assert kinds_and_lines(result) in ([[(answer["kind"], line)] for line in answer["lines"]] or [[]]), (
            script
        )
