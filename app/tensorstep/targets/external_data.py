"""The files beside a model that hold its weights."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.system.wrong_file_types import LFS_BEGINNING, LFS_POINTER

_WORTH_MAPPING = 1 << 20
_LARGEST_POINTER = 1024


class DataFiles:
    """Nothing outside the model's folder is read."""

    def __init__(self, model: Path) -> None:
        self._model, self._folder = model, model.parent.resolve()
        self._mapped: dict[str, np.ndarray] = {}

    def part(self, location: str, offset: int | str, length: int | str, tensor: str) -> np.ndarray:
        """A tensor's bytes, which the system reads when they are touched. Length 0 is up to the end."""
        about = f"The data file {location} of {tensor}"
        try:
            path = self._folder / location
            if not self._is_beside_model(path):
                raise TensorstepError(f"{about} lies outside the model's folder, so it is not read.")
            if not path.is_file():
                raise TensorstepError(f"{about} is missing from the model's folder.")
            size, start = path.stat().st_size, int(offset or 0)
            if size <= _LARGEST_POINTER and path.read_bytes().startswith(LFS_BEGINNING):
                raise TensorstepError(f"{about} is {LFS_POINTER}.")
            count = int(length or 0) or size - start
            if not 0 <= start <= start + count <= size:
                raise TensorstepError(f"{about} is truncated: it ends after {size:,} bytes.")
            # Each mapping holds a file open, and a model may keep thousands of small tensors in a file each.
            if size < _WORTH_MAPPING:
                return np.fromfile(path, np.uint8, count, offset=start)
            if location not in self._mapped:
                self._mapped[location] = np.asarray(np.memmap(path, mode="r"))
            return self._mapped[location][start : start + count]
        except (OSError, ValueError, RuntimeError) as error:
            raise TensorstepError(f"{about} cannot be read: {error}.") from None

    def _is_beside_model(self, path: Path) -> bool:
        # Hugging Face's cache links the model and its data into one folder of blobs, which may be links too.
        return path.resolve().is_relative_to(self._folder) or (
            self._model.is_symlink()
            and Path(os.path.normpath(path)).is_relative_to(self._folder)
            and _linked_folder(path) == _linked_folder(self._model)
        )


def _linked_folder(path: Path) -> Path:
    return (path.parent / path.readlink() if path.is_symlink() else path).parent.resolve()
