"""A model as ONNX Runtime rewrites it before running it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnxruntime as ort

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.error_text import plain_message, refuse_undecoded
from tensorstep.targets.onnx.sessions import CPU, session_options

_LEVELS = {
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def optimising_options(path: Path, level: str, threads: int | None) -> Any:
    """For a session that optimises its model, and saves the result at `path`."""
    options = session_options(threads)
    options.graph_optimization_level = _LEVELS[level]
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "optimised.data"
    )
    return options


def save_optimised(model: Path, folder: Path, level: str, provider: str, threads: int | None) -> Path:
    refuse_undecoded(model)
    options = optimising_options(path := folder / "optimised.onnx", level, threads)
    try:
        ort.InferenceSession(model, options, list(dict.fromkeys((provider, CPU))), enable_fallback=False)
    except Exception as error:  # the runtime's errors share no narrower base
        raise TensorstepError(
            f"ONNX Runtime cannot optimise {model.name}: {plain_message(error).rstrip('.')}."
        ) from None
    return path
