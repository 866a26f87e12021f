"""Try what users get, away from the checkout: the built app, and pip installs. `make test-shipped` runs this."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fusion_graphs import blocks
from onnx_models import countdown, root_of_negatives

ROOT = Path(__file__).resolve().parents[1]
APP = (
    ROOT
    / "dist"
    / {"win32": "Tensorstep/tensorstep-cli.exe", "darwin": "Tensorstep.app/Contents/MacOS/tensorstep"}.get(
        sys.platform, "Tensorstep/tensorstep"
    )
)
KEPT = ("DISPLAY", "XAUTHORITY", "SYSTEMROOT", "TEMP", "TMP", "USERPROFILE", "USERNAME")
pytestmark = pytest.mark.timeout(900)


def installed(source, folder):
    venv.create(folder, with_pip=True)
    programs = folder / ("Scripts" if sys.platform == "win32" else "bin")
    subprocess.check_call([programs / "pip", "install", "-q", "-c", ROOT / "constraints.txt", source])
    return programs / "tensorstep"


@pytest.fixture(scope="module", params=["app", "wheel", "git"])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("naïve 安装")
    if request.param == "app":
        top = APP.relative_to(ROOT / "dist").parts[0]
        shutil.copytree(ROOT / "dist" / top, folder / top, symlinks=True)
        yield folder / APP.relative_to(ROOT / "dist")
    elif request.param == "wheel":
        subprocess.check_call([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT])
        yield installed(next(folder.glob("*.whl")), folder / "venv")
    else:
        yield installed(f"git+{ROOT.as_uri()}", folder / "venv")
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def tensorstep(program, tmp_path):
    """With no Python on PATH, and none of this environment's variables."""

    def run(*arguments, code=0):
        environment = {name: os.environ[name] for name in KEPT if name in os.environ}
        environment |= {
            "PATH": str(tmp_path),
            "HOME": str(tmp_path),
            "TENSORSTEP_HOME": str(tmp_path / "home"),
        }
        done = subprocess.run(
            [program, *map(str, arguments)], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == code, done.stderr.decode()
        assert b"Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout.decode()

    return run


def test_the_demo_is_traced_recorded_and_shown(tensorstep, tmp_path):
    found = tensorstep("check", "demo:nan", "--json", "--record", "nan.tstep", code=1)
    assert found["origin"]["node"] == "data/standardise/Div"
    tensorstep("nan.tstep", "--screenshot", "window.png")
    assert (tmp_path / "window.png").stat().st_size > 30_000


def test_a_model_is_checked_drawn_and_cut(tensorstep, tmp_path):
    model = root_of_negatives(tmp_path)
    assert tensorstep("check", model, "--json", code=1)["origin"]["node"] == "/norm/Sqrt"
    tensorstep(model, "--screenshot", "window.png")
    tensorstep("export", model, "-o", "graph.svg", "--expand", "all")
    assert "Sqrt" in "".join(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())
    tensorstep("extract", model, "--origin", "-o", "part.onnx")
    assert (
        tensorstep("check", "part.onnx", "--inputs", "part.inputs.npz", "--json", code=1)["origin"]["op"]
        == "Sqrt"
    )
    assert tensorstep("check", countdown(tmp_path), "--json", code=1)["origin"]["op"] == "Log"


def test_models_are_compared_and_fused(tensorstep, tmp_path):
    model = blocks(tmp_path)
    assert tensorstep("compare", model, model, "--json")["cause"] is None
    assert any(
        "Erf" in each["op_types"] for each in tensorstep("fuse", model, "--seconds", 1, "--json")["groups"]
    )


def test_a_script_runs_in_an_outside_interpreter(tensorstep):
    script = ROOT / "resources/examples/train_nan.py"
    found = tensorstep("check", script, "--python", sys.executable, "--json", "--", "--lr", 0.1, code=1)
    assert (found["origin"]["op"], found["origin"]["line"]) == ("aten.div.Tensor", 16)


def test_a_command_is_guarded(tensorstep):
    script = ROOT / "resources/examples/train_nan.py"
    origin = tensorstep("check", "--guard", "--json", "--", sys.executable, script, code=1)["origin"]
    assert (origin["line"], origin["sample"]["index"]) == (16, 19)


def test_a_jax_script_is_replayed(tensorstep):
    script = ROOT / "resources/examples/jax_nan.py"
    found = tensorstep("check", script, "--python", sys.executable, "--json", code=1)
    assert (found["origin"]["file"], found["complete"]) == (str(script), True)


def test_a_script_inherits_nothing_of_ours_but_the_way_in(tensorstep, program, tmp_path):
    (tmp_path / "show.py").write_text("import json, os, sys\nprint(json.dumps([dict(os.environ), sys.path]))")
    printed = tensorstep("check", "show.py", "--python", sys.executable, code=4)
    variables, path = json.loads(printed.splitlines()[0])
    way_in = variables.pop("PYTHONPATH")
    assert Path(way_in, "sitecustomize.py").exists()
    assert [name for name in variables if "_PYI" in name] == []
    seen = [value for name, value in variables.items() if not name.startswith("TENSORSTEP")]
    ours = [each for each in (*seen, *path) if str(program.parent) in each and each != way_in]
    assert sys.platform == "win32" or ours == []


def test_the_app_holds_the_licences():
    (folder,) = {each.resolve() for each in APP.parents[1].glob("**/licences")}
    for name in ("Qt", "Python", "onnxruntime", "pygraphviz", "numpy", "tensorstep"):
        assert any((folder / name).iterdir()), name
