"""Read a model's inputs from the user's files, and check them against what the model declares."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import IO, Any

import numpy as np
from google.protobuf.message import DecodeError

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import TensorSpec, shape_text
from tensorstep.system.wrong_file_types import refuse_lookalike
from tensorstep.targets.onnx.protos import TensorProto, numpy_dtype
from tensorstep.targets.onnx.sizes import room_for
from tensorstep.targets.onnx.stored import Storage
from tensorstep.targets.onnx.values import TensorList

_MAX_LISTED = 8
Wrappers = dict[str, tuple[str, ...]]
"""For each input, the containers around its tensors."""


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more or "none"


def read_inputs(path: Path, specs: Sequence[TensorSpec], wrappers: Wrappers | None = None) -> dict[str, Any]:
    names = [spec.name for spec in specs]
    wrappers = wrappers or dict.fromkeys(names, ())
    try:
        arrays = _read_folder(path, wrappers) if path.is_dir() else _read_numpy(path, names)
    except TensorstepError:
        refuse_lookalike(path, as_inputs=True)
        raise
    except FileNotFoundError:
        raise TensorstepError(f"The inputs file {path} does not exist.") from None
    except OSError as error:
        raise TensorstepError(f"The inputs in {path} cannot be read: {error.strerror or error}.") from None
    if unknown := [name for name in arrays if name not in names]:
        raise TensorstepError(
            f"{path.name} holds {listing(unknown)}, which the model does not take: "
            f"its inputs are {listing(names)}."
        )
    if names and not arrays:
        raise TensorstepError(f"{path.name} holds no array.")
    return {
        spec.name: conformed(arrays.get(spec.name), spec, wrappers[spec.name], f"in {path.name}")
        for spec in specs
        if spec.name in arrays or "optional" in wrappers[spec.name][:1]
    }


def _read_numpy(path: Path, names: list[str]) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        magic = file.read(6)
        if not magic.startswith((b"\x93NUMPY", b"PK")):
            problem = "is not a NumPy .npy or .npz file" if magic else "is empty"
            raise TensorstepError(f"The inputs file {path.name} {problem}.")
        file.seek(0)
        try:
            if magic.startswith(b"PK"):
                return _read_archive(file, path.name)
            loaded = _read_array(file, f"The array in {path.name}")
        except TensorstepError:
            raise
        except Exception as error:  # NumPy and zipfile let through whatever their parsers make of damage
            pickled = "allow_pickle" in str(error)
            problem = "holds Python objects, which are never loaded" if pickled else "is truncated or damaged"
            raise TensorstepError(f"The inputs file {path.name} {problem}.") from None
    if len(names) != 1:
        raise TensorstepError(
            f"{path.name} holds one array, but the model takes {len(names)} inputs ({listing(names)}): "
            "give an .npz file keyed by input name."
        )
    return {names[0]: loaded}


def _read_archive(file: IO[bytes], name: str) -> dict[str, np.ndarray]:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for member in archive.namelist():
            if (key := member.removesuffix(".npy")) == member:
                raise TensorstepError(f"The inputs file {name} holds {member}, which is not an .npy file.")
            with archive.open(member) as content:
                arrays[key] = _read_array(content, f"The array {key} in {name}")
    return arrays


def _read_array(file: IO[bytes], about: str) -> np.ndarray:
    """The header comes first, since NumPy would set aside whatever that declares."""
    npy = np.lib.format
    with warnings.catch_warnings(action="ignore"):
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        file.seek(0)
        with room_for(about, shape, max(dtype.itemsize, 1)):
            return npy.read_array(file, allow_pickle=False)


def _read_folder(folder: Path, wrappers: Wrappers) -> dict[str, Any]:
    found = (file for file in folder.iterdir() if fnmatch(file.name.lower(), "input_*.pb"))
    files = sorted(found, key=lambda file: (len(file.name), file.name.lower()))
    if not files:
        raise TensorstepError(f"The folder {folder.name} has no input_0.pb, so it is not a test data set.")
    names = list(wrappers)
    kinds = wrappers.values() if len(files) == len(names) else [()] * len(files)
    named = [read_message(file, kind) for file, kind in zip(files, kinds)]
    keys = [name or file.name for (name, _), file in zip(named, files)]
    # Test data goes by position, and its own names are often absent or stale.
    if len(keys) == len(names) and set(keys) != set(names):
        keys = names
    return {key: value for key, (_, value) in zip(keys, named)}


def read_message(file: Path, wrappers: tuple[str, ...]) -> tuple[str, Any]:
    """The name and the value in one file of a test data set."""
    try:
        if not wrappers:
            tensor = TensorProto.FromString(file.read_bytes())
            return tensor.name, Storage(file).array(tensor, file.name)
        import onnx

        if wrappers[0] == "optional":
            optional = onnx.OptionalProto.FromString(file.read_bytes())
            return optional.name, onnx.numpy_helper.to_optional(optional)
        sequence = onnx.SequenceProto.FromString(file.read_bytes())
        return sequence.name, onnx.numpy_helper.to_list(sequence) if sequence.elem_type else []
    except (DecodeError, ValueError, TypeError, KeyError):
        refuse_lookalike(file, as_inputs=True)
        raise TensorstepError(
            f"The inputs file {file.name} is not an ONNX {(*wrappers, 'tensor')[0]}."
        ) from None


def conformed(value: Any, spec: TensorSpec, wrappers: tuple[str, ...], source: str) -> Any:
    """`source` follows the input's name in a message, as in "in batch.npz"."""
    if value is None or "sequence" not in wrappers:
        return value if value is None else _conform(np.asarray(value), spec, source)
    # NumPy's files hold a sequence as one array, a tensor to a row.
    rows = value if isinstance(value, list) else np.atleast_1d(value)
    return TensorList(
        (_conform(np.asarray(each), spec, source) for each in rows), numpy_dtype(spec.dtype or "float32")
    )


def _conform(array: np.ndarray, spec: TensorSpec, source: str) -> np.ndarray:
    about = f"The input {spec.name} {source}"
    if spec.shape is not None and (
        len(spec.shape) != array.ndim
        or any(isinstance(wanted, int) and wanted != size for wanted, size in zip(spec.shape, array.shape))
    ):
        raise TensorstepError(
            f"{about} has shape [{shape_text(array.shape)}], but the model takes [{shape_text(spec.shape)}]."
        )
    wanted = numpy_dtype(spec.dtype) if spec.dtype else array.dtype.newbyteorder("=")
    # NumPy saves bfloat16 and the like as bare bytes.
    if array.dtype.name.startswith("void") and wanted.isbuiltin == 2 and array.itemsize == wanted.itemsize:
        array = array.view(wanted)
    if array.dtype == wanted:
        return np.asarray(array, order="C")
    family = _family(array.dtype)
    mismatch = (
        f"{about} is {'text' if family == 'text' else array.dtype.name}, but the model takes {spec.dtype}"
    )
    if family != _family(wanted):
        raise TensorstepError(f"{mismatch}.")
    with np.errstate(all="ignore"):
        converted = (array.astype(str) if family == "text" else array).astype(wanted, order="C")
    # Rounding is what narrowing a float means; turning a finite value into Inf would plant a fault.
    if (family == "whole" and not np.array_equal(converted, array)) or (
        family == "float" and not np.array_equal(np.isfinite(converted), np.isfinite(array))
    ):
        raise TensorstepError(f"{mismatch}, which cannot hold its values.")
    return converted


def _family(dtype: np.dtype) -> str:
    if dtype.kind in "OSU":
        return "text"
    return (
        "whole"
        if dtype.kind == "b" or "int" in dtype.name
        else "float"
        if "float" in dtype.name
        else dtype.kind
    )
