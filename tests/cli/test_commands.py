import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import psutil
import pytest

import onnx_models
from support import case, refusal, report, tensorstep


@pytest.mark.parametrize(("model", "origin"), [("healthy", None), ("nan", "n_root"), ("rms16", "n_sq")])
def test_shared_cases(model, origin):
    code, found = report("check", case(f"onnx/{model}.onnx"), "--inputs", case("onnx/x.npy"))
    assert (code, found["origin"] and found["origin"]["node"]) == (int(bool(origin)), origin)


def test_check_names_the_origin():
    code, found = report("check", "demo:nan")
    origin = found["origin"]
    assert (code, found["steps"], found["hits"], found["error"]) == (1, origin["step"] + 1, [], None)
    assert (origin["op"], origin["rank"], origin["slot"], origin["file"]) == ("Div", 0, 0, None)
    assert origin["headline"] in tensorstep("check", "demo:nan").stdout


def test_a_healthy_run_exits_with_zero():
    done = tensorstep("check", "demo")
    assert (done.returncode, done.stdout) == (0, "Nothing found in 20 steps.\n")


def test_keep_going_reports_every_hit_under_the_glob():
    watch = "gradient_too_large:abs_mean_gt=0@network/fc1/*"
    code, found = report("check", "demo", "--watch", watch, "--steps", 3, "--keep-going")
    assert (code, {hit["step"] for hit in found["hits"]}) == (1, {0, 1, 2})
    assert all(
        hit["node"].startswith("Gradients/network/fc1/") and hit["actual"] > 0 for hit in found["hits"]
    )


def test_a_failing_op_exits_with_three(tmp_path):
    code, found = report("check", onnx_models.bad_reshape(tmp_path))
    assert (code, found["error"]["node"]) == (3, "fold")
    assert "×24" in found["error"]["message"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "nowhere.onnx"], "does not exist"),
        (["check", "demo:none"], "frozen-weight"),
        (["check", "demo", "--steps", "0"], "--steps"),
        (["check", "demo", "--dim", "batch"], "NAME=N"),
        (["check", "demo", "--watch", "tensor_overflow@nothing/*"], "matches no node"),
        (["tensor", "demo", "nothing", "-o", "x.npy"], "no tensor or node"),
        (["export", "demo", "-o", "x.bmp"], ".svg"),
        (["nowhere.onnx", "--screenshot", "x.png"], "does not exist"),
    ],
)
def test_bad_usage_gets_one_sentence(arguments, cause):
    assert cause in refusal(*arguments)


def test_info_counts_ops_as_the_file_has_them(tmp_path):
    _, found = report("info", onnx_models.mlp(tmp_path))
    assert (found["format"], found["pipeline"], found["graphs"][0]["ops"]) == ("onnx", None, 5)
    assert found["graphs"][0]["op_types"] == {"MatMul": 2, "Add": 1, "Relu": 1, "Softmax": 1}
    assert [stage["type"] for stage in report("info", "demo")[1]["pipeline"]][-2:] == ["Batch", "Repeat"]


@pytest.mark.parametrize("name", ["y", "/net/head/Softmax:0"])
def test_tensor_saves_what_the_runtime_computes(tmp_path, name):
    model, x = onnx_models.mlp(tmp_path), onnx_models.normal(3, 8)
    inputs = onnx_models.save_inputs(tmp_path, x=x)
    assert (
        tensorstep(
            "tensor", model, name, "--inputs", inputs, "--step", 1, "-o", tmp_path / "y.npy"
        ).returncode
        == 0
    )
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-6)


def test_export_needs_no_display(tmp_path):
    bare = {key: value for key, value in os.environ.items() if key not in ("DISPLAY", "QT_QPA_PLATFORM")}
    done = tensorstep(
        "export", onnx_models.mlp(tmp_path), "-o", tmp_path / "g.svg", "--expand", "all", env=bare
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "Softmax" in "".join(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb")
def test_the_window_opens_on_a_real_x_server(tmp_path):
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            display = {"DISPLAY": f":{int(server.stdout.readline())}", "QT_QPA_PLATFORM": "xcb"}
            done = tensorstep("demo", "--screenshot", tmp_path / "window.png", env=os.environ | display)
        finally:
            server.terminate()
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "window.png").stat().st_size > 20_000


def test_a_target_ends_with_the_process_that_started_it():
    script = (
        "from tensorstep.session.session import *; s = Session(Launch('demo')); s.wait(); s.run();"
        "print(s.process.pid, flush=True); s.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as owner:
        target = psutil.Process(int(owner.stdout.readline()))
        owner.kill()
    assert not psutil.wait_procs([target], 10)[1] or target.status() == psutil.STATUS_ZOMBIE
