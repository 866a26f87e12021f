"""Run an exported model in plain PyTorch, and leave no trace of that in the script."""

from __future__ import annotations

import contextlib
import copy
import io
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from tensorstep.errors import headline
from tensorstep.targets.pytorch.export.example import Example, array_of
from tensorstep.targets.pytorch.export.recorder import Draws, Recorder
from tensorstep.targets.pytorch.generators import Generators
from tensorstep.wire.exports import EagerRun

_WEIGHTS_AND_HOOKS = set(vars(torch.nn.Module())) - {"_buffers"}


class EagerModel:
    def __init__(self, options: dict[str, Any], example: Example, built_at: Any) -> None:
        model = options["model"]
        self.name = type(model).__name__
        self._model = model.module() if type(model).__name__ == "ExportedProgram" else model
        self._modules = dict(self._model.named_modules()) if isinstance(self._model, torch.nn.Module) else {}
        self._example, self._built_at = example, built_at
        mode = getattr(options.get("training"), "name", "EVAL") if example.is_traced else "PRESERVE"
        self.training = [
            name
            for name, module in self._modules.items()
            if mode == "TRAINING" or (mode == "PRESERVE" and module.training)
        ]

    def run(self, inputs: str, folder: str, op_by_op: bool, as_exported: bool = False) -> dict[str, Any]:
        """In evaluation mode, unless `as_exported`. The folder gets the outputs, and what was drawn at random."""
        with np.load(inputs) as arrays, torch.inference_mode(False), torch.no_grad():
            args, kwargs, leaves = self._example.call(arrays)
            mode = Recorder(self.name, self._modules, self._built_at, Path(folder)) if op_by_op else Draws()
            mode.begin(leaves, [each.names for each in self._example.arguments])
            try:
                with self._borrowed(set(self.training if as_exported else ())), mode.watching():
                    result = self._model(*args, **kwargs)
            except Exception as error:
                return vars(EagerRun(rejected=f"{type(error).__name__}: {headline(error)}"))
            outputs = [each for each in tree_leaves(result) if isinstance(each, (torch.Tensor, int, float))]
            outputs = [torch.as_tensor(each) for each in outputs]
            np.savez(Path(folder, "outputs.npz"), *map(array_of, outputs))
            np.savez(Path(folder, "draws.npz"), *mode.drawn)
            return vars(mode.end(outputs))

    @contextlib.contextmanager
    def _borrowed(self, training: set[str]) -> Iterator[None]:
        """Each module works on copies of its buffers, caches and counters."""
        generators = Generators.now()
        saved = {name: dict(vars(module)) for name, module in self._modules.items()}
        modes = {name: module.training for name, module in self._modules.items()}
        try:
            for name, module in self._modules.items():
                if not isinstance(module, torch.jit.ScriptModule):
                    own = {key: each for key, each in saved[name].items() if key not in _WEIGHTS_AND_HOOKS}
                    vars(module).update({key: _stand_in(each) for key, each in own.items()})
                module.training = name in training
            with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
                warnings.simplefilter("ignore")
                yield
        finally:
            for name, module in self._modules.items():
                vars(module).clear()
                vars(module).update(saved[name])
                module.training = modes[name]
            generators.restore()


def _stand_in(value: Any) -> Any:
    if type(value) is torch.Tensor:
        return value.clone()
    if type(value) in (dict, OrderedDict):  # a module's buffers are in the latter before PyTorch 2.5
        return type(value)((key, _stand_in(each)) for key, each in value.items())
    return copy.copy(value) if isinstance(value, (list, dict, set)) else value
