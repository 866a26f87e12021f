"""Write a part's arrays, and its weights if they are too large for the model's file."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from onnx import numpy_helper

from tensorstep.targets.onnx.protos import PLAIN_DTYPES, TensorProto, code_of
from tensorstep.watch.stats import portable

_WORTH_MOVING = 1 << 10
_ALIGNMENT = 1 << 12


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As `numpy.savez` would, which takes names such as "file" for its own arguments."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, portable(array), allow_pickle=False)


def store_beside(path: Path, array: np.ndarray, name: str) -> TensorProto:
    """Appends the values to the data file at `path`."""
    if array.nbytes < _WORTH_MOVING or array.dtype == object:
        return numpy_helper.from_array(array, name)
    tensor = TensorProto(
        name=name, dims=array.shape, data_type=code_of(array.dtype), data_location=TensorProto.EXTERNAL
    )
    with path.open("ab") as file:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        offset = file.tell()
        if tensor.data_type in PLAIN_DTYPES:
            length = file.write(np.ascontiguousarray(array).data)
        else:
            length = file.write(numpy_helper.from_array(array).raw_data)
    for key, value in {"location": path.name, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
