"""Files as people really have them."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy

import onnx_models
import pipeline_files
from abuse.confined import confined
from abuse.damage import SCALE, command
from support import ROOT
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import TensorSpec
from tensorstep.targets.onnx.input_files import read_inputs

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"
SAFETENSORS = safetensors.numpy.save({"x": np.ones(3)})
TORCH = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."
X = onnx_models.normal(3, 8)


@pytest.fixture
def shelf(tmp_path):
    """A read-only folder with an awkward name, whose files have upper-case extensions."""
    (folder := tmp_path / "мои модели 模型 [v2] 100% #1").mkdir()
    weights = {"w": onnx_models.normal(8, 8)}
    model = onnx.load(
        onnx_models.build(tmp_path, "g (float[n, 8] x) => (float[n, 8] y) { [op] y = MatMul(x, w) }", weights)
    )
    onnx.save(
        model,
        folder / "Net é.ONNX",
        "protobuf",
        save_as_external_data=True,
        location="веса.BIN",
        size_threshold=0,
    )
    with (folder / "x 1.NPY").open("wb") as file:
        np.save(file, np.asfortranarray(X.astype(">f8")))
    shutil.copy(ROOT / "tests/recording/format-1.tstep", folder / "Run.TSTEP")
    pipeline_files.write(folder, name="Data.JSON", encoding="utf-16")
    (folder / "Set.TOML").write_text(
        '[[watchpoint]]\ncondition = "tensor_too_large"\nmax_gt = 0\n', "utf-16", newline="\r\n"
    )
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    yield folder
    folder.chmod(0o755)


def test_a_read_only_folder_with_awkward_names(shelf, tmp_path, monkeypatch):
    (out := tmp_path / "вывод 2").mkdir()
    model, run, inputs = shelf / "Net é.ONNX", shelf / "Run.TSTEP", ("--inputs", shelf / "x 1.NPY")
    codes = {
        (model, "--screenshot", out / "W.PNG"): 0,
        ("tensor", model, "y", *inputs, "-o", out / "Y.NPY"): 0,
        ("check", model, *inputs, "--watch-file", "Set.TOML", "--record", out / "R.TSTEP"): 1,
        ("check", out / "R.TSTEP"): 1,
        ("compare", model): 0,
        ("extract", model, "op", "-o", out / "Часть.ONNX"): 0,
        ("check", run, "--watch", "tensor_too_large:max_gt=1"): 1,
        ("compare", run, run): 0,
        ("export", run, "-o", out / "G.SVG"): 0,
        ("info", "Data.JSON"): 0,
    }
    if SCALE > 1:
        codes |= {("fuse", model, "--seconds", 0.1): 0, ("export", model, "-o", out / "G.PNG"): 0}
    unwritten = [
        ("check", model, "--record", "new.tstep"),
        ("check", run, "--record", "new.tstep"),
        ("tensor", run, "loss/NLLLoss", "--step", 3, "-o", "y.npy"),
        ("extract", model, "op", "-o", "part.onnx"),
        *(("export", run, "-o", f"graph.{ending}") for ending in ("svg", "png", "dot")),
    ]
    monkeypatch.setenv("TENSORSTEP_HOME", str(shelf))
    results = confined(shelf, *codes, *unwritten)
    assert [code for code, _ in results] == [*codes.values(), *[2] * len(unwritten)], results
    assert all("Cannot write" in said for _, said in results[len(codes) :]), results
    np.testing.assert_allclose(np.load(out / "Y.NPY"), X @ onnx_models.normal(8, 8), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        *((name, POINTER, "git lfs pull") for name in ("x.npz", "x.npy", "x", "INPUT_0.PB")),
        ("x.pt", TORCH, "PyTorch checkpoint.*numpy.savez"),
        ("x.npz", SAFETENSORS, "safetensors file.*numpy.savez"),
    ],
)
def test_what_is_taken_for_inputs(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TensorstepError, match=f"^{name} is .*{advice}"):
        read_inputs(tmp_path if name.endswith(".PB") else tmp_path / name, [TensorSpec("x")])


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("run.tstep", POINTER, "git lfs pull"),
        ("ranks/rank-0.tstep", POINTER, "git lfs pull"),
        ("run.tstep", TORCH, "torch.onnx.export"),
        ("set.toml", POINTER, "git lfs pull"),
        ("train.py", POINTER, "git lfs pull"),
    ],
)
def test_what_is_taken_for_a_run_or_for_watchpoints(tmp_path, name, content, advice):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    given = ("demo", "--watch-file", path) if name == "set.toml" else (tmp_path / Path(name).parts[0],)
    code, said = command("check", *given)
    assert code == 2 and advice in said


def test_the_second_model_of_a_comparison(tmp_path):
    (tmp_path / (name := "b.safetensors")).write_bytes(SAFETENSORS)
    assert re.search(
        f"{name} is a safetensors",
        command("compare", onnx_models.mlp(tmp_path), tmp_path / name)[1],
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such a name")
def test_a_path_that_is_not_utf8(tmp_path):
    code, said = command("extract", onnx_models.mlp(tmp_path), "net", "-o", tmp_path / "caf\udce9.onnx")
    assert code == 2 and "is not UTF-8" in said
