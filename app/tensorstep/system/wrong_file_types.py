"""Files that people take for a model, a recording or inputs, and what to use instead."""

from __future__ import annotations

import re
from pathlib import Path

from tensorstep.errors import TensorstepError

LFS_BEGINNING = b"version https://git-lfs"
LFS_POINTER = "a Git LFS pointer: fetch the real file with `git lfs pull`"

_HEAD = 256
_FROM_PYTORCH = "open the .py script that loads it, or export the model with torch.onnx.export"
_FROM_MINDSPORE = 'export the network with mindspore.export(..., file_format="MINDIR")'
_PICKLED = "a PyTorch checkpoint, which Tensorstep does not unpickle"
_PYTORCH = f"{_PICKLED}: {_FROM_PYTORCH}"
_NUMPY = "NumPy data and no model: open the model, and give it this as --inputs"
_SAFETENSORS = (
    "a safetensors file, which holds weights and no graph: "
    "open the .py script that loads it, or export the model as .onnx or .mindir"
)
_BY_BEGINNING = {
    LFS_BEGINNING: LFS_POINTER,
    # torch.save writes a zip archive that begins with its pickle, or in the old format a pickled number.
    rb"PK\x03\x04.{26}[^/]*/data\.pkl|\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF": _PYTORCH,
    rb'.{4}\0{4}\{"': _SAFETENSORS,
    rb"\x93NUMPY|PK\x03\x04.{26}[ -~]+\.npy": _NUMPY,
    rb"\x89HDF": "an HDF5 file: convert the model to ONNX to open it",
    rb"\s*<(?i:!doctype html|html)": "a web page: download the file itself, and not the page that shows it",
}
_BY_SUFFIX = {
    ".pt": _PYTORCH,
    ".pth": _PYTORCH,
    ".safetensors": _SAFETENSORS,
    ".ckpt": f"a checkpoint, which holds weights and no graph: for MindSpore, {_FROM_MINDSPORE}; "
    f"for PyTorch, {_FROM_PYTORCH}",
}
_ARCHIVES = {
    rb"PK\x03\x04": "a zip archive: unpack it, and open what it holds",
    rb"\x1f\x8b\x08": "a gzip archive: unpack it, and open what it holds",
}
_SAVE_AS_NPZ = "save the arrays with numpy.savez, keyed by input name"
_AS_INPUTS = {
    _PYTORCH: f"{_PICKLED}: {_SAVE_AS_NPZ}",
    _SAFETENSORS: f"a safetensors file: {_SAVE_AS_NPZ}",
    LFS_POINTER: LFS_POINTER,
}


def refuse_pointer(name: str, data: bytes) -> None:
    if data.startswith(LFS_BEGINNING):
        raise TensorstepError(f"{name} is {LFS_POINTER}.")


def refuse_lookalike(path: Path, as_inputs: bool = False) -> None:
    """For a file that did not open: say what it is, if its first bytes or its name tell."""
    if not path.is_file():
        return
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError:
        return

    def by_content(beginnings: dict[bytes, str]) -> str | None:
        return next((what for each, what in beginnings.items() if re.match(each, head, re.DOTALL)), None)

    what = by_content(_BY_BEGINNING) or _BY_SUFFIX.get(path.suffix.lower()) or by_content(_ARCHIVES)
    if what := _AS_INPUTS.get(what or "") if as_inputs else what:
        raise TensorstepError(f"{path.name} is {what}.") from None
