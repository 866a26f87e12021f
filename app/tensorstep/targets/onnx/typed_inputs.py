"""Inputs that the user typed: numbers, or text for the tokenizer that lies beside the model."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError, headline
from tensorstep.graph.model import TensorSpec
from tensorstep.system.files import decode_text, error_text
from tensorstep.targets.onnx.input_files import conformed

_TOKENIZER = "tokenizer.json"
_LONGEST = 100_000


def typed_array(text: str, spec: TensorSpec, shape: tuple[int, ...]) -> np.ndarray:
    """Axes that are left out are added in front. One number fills all of `shape`, unless it is a token."""
    if len(text) > _LONGEST:
        raise TensorstepError(
            f"A typed input may have {_LONGEST:,} characters: put {spec.name} in an .npz file."
        )
    is_one_string = spec.dtype == "string" and not text.lstrip().startswith("[")
    array = np.array(text) if is_one_string else _parsed(text, spec)
    if "float" in (spec.dtype or "") and array.dtype.kind in "iub":
        array = array.astype(np.float64)
    if not array.ndim and not is_tokens(spec):
        array = np.broadcast_to(array, shape)
    array = array.reshape((1,) * (len(shape) - array.ndim) + array.shape)
    return conformed(array, spec, (), "as typed")


def _parsed(text: str, spec: TensorSpec) -> np.ndarray:
    plain = text.strip()
    if spec.dtype != "string":
        plain = plain.lower().replace("−", "-").replace("nan", "NaN")
        plain = re.sub(r"inf(inity)?", "Infinity", plain.translate(str.maketrans("()", "[]")))
        plain = re.sub(r"(?<![\d])\.(?=\d)", "0.", re.sub(r"(?<=\d)\.(?!\d)", ".0", plain))
        plain = re.sub(r"(?<=[\w\]])\s+(?=[\w\[-])", ",", re.sub(r",\s*(?=\]|$)", "", plain))
    try:
        values = json.loads(f"[{plain}]")
        array = np.array(values[0] if len(values) == 1 else values)
    except (ValueError, RecursionError):
        array = np.array(None)
    if array.dtype == object or not plain:
        raise TensorstepError(
            f"The input {spec.name} takes numbers such as 1, 2, 3 or [[1, 2], [3, 4]], not '{text:.60}'."
        )
    return array


def is_tokens(spec: TensorSpec) -> bool:
    return "int" in (spec.dtype or "") and bool(
        re.search(r"(input|token)_ids$|^(ids|tokens|idx)$", spec.name)
    )


def tokenizer_beside(model: Path) -> Path | None:
    """A model from a hub lies in `onnx/`, and its tokenizer a folder higher."""
    folder = model.absolute().parent
    folders = [folder, *[folder.parent] * (folder.name == "onnx")]
    return next((each / _TOKENIZER for each in folders if (each / _TOKENIZER).is_file()), None)


def load_tokenizer(model: Path) -> Any:
    from tokenizers import Tokenizer

    if (path := tokenizer_beside(model)) is None:
        raise TensorstepError(f"Text needs a {_TOKENIZER} beside {model.name}, and there is none.")
    try:
        tokenizer = Tokenizer.from_str(decode_text(path.read_bytes(), path.name))
    except TensorstepError:
        raise
    except Exception as error:  # the library raises no narrower kind
        why = error_text(error) if isinstance(error, OSError) else headline(error)
        raise TensorstepError(f"{path} cannot be read as a tokenizer: {why}.") from None
    tokenizer.no_padding()
    return tokenizer
