"""Files that are taken for a model are named, with what to open instead."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
import safetensors.numpy

import onnx_models
from support import refusal
from tensorstep.errors import TensorstepError
from tensorstep.targets.registry import open_target
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"
SAFETENSORS = safetensors.numpy.save({"w": np.ones(3)})
OLD_TORCH = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)


def zipped(member):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(member, "")
    return file.getvalue()


FILES = {
    **{
        f"pointer{ending}": (POINTER, "a Git LFS pointer.*git lfs pull")
        for ending in (".onnx", ".mindir", ".pb", ".json", ".pt", ".safetensors", ".summary.1.0.host_MS", "")
    },
    **{
        name: (content, "a PyTorch checkpoint.*script.*torch.onnx.export")
        for name, content in {
            "model.pt": zipped("model/code/net.py"),
            "MODEL.PTH": pickle.dumps({}),
            "lightning.ckpt": zipped("archive/data.pkl"),
            "pytorch_model.bin": OLD_TORCH,
            "renamed.onnx": zipped("model/data.pkl"),
        }.items()
    },
    "lenet.ckpt": (b"\n\x08\n\x06conv.w", "a checkpoint.*mindspore.export"),
    "model.safetensors": (SAFETENSORS, "a safetensors file.*no graph.*script"),
    "renamed.mindir": (SAFETENSORS, "a safetensors file"),
    "inputs.npz": (zipped("x.npy"), "NumPy data.*--inputs"),
    "page.onnx": (b"\n<!DOCTYPE html><html>", "a web page"),
    "dump.tar.gz": (gzip.compress(b"dump"), "a gzip archive: unpack"),
    "archive.onnx": (zipped("notes.txt"), "a zip archive: unpack"),
}


@pytest.mark.parametrize("name", FILES)
def test_it_is_told_by_its_first_bytes_or_its_name(tmp_path, name):
    content, message = FILES[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TensorstepError, match=f"^{name} is {message}"):
        open_target(Launch(str(tmp_path / name)))


def test_the_command_line_says_it_in_one_line(tmp_path):
    (tmp_path / "model.pt").write_bytes(OLD_TORCH)
    assert "torch.onnx.export" in refusal("check", tmp_path / "model.pt")


def test_a_data_file_that_is_a_pointer_is_never_read_as_weights(tmp_path):
    path = onnx_models.mlp(tmp_path)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    (tmp_path / "w.bin").write_bytes(POINTER)
    target = open_target(Launch(path))
    assert "w.bin" in target.info.cannot_run and "git lfs pull" in target.info.cannot_run
    weight = next(node for node in target.program.nodes if node.kind == "weight")
    with pytest.raises(TensorstepError, match="Git LFS pointer"):
        target.value(Place(0, weight.id))
