"""Try a part as its receiver would: with the checker, and on ONNX Runtime as a whole."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort

from tensorstep.targets.onnx.error_text import plain_message, refuse_undecoded
from tensorstep.targets.onnx.extract.build import Part
from tensorstep.targets.onnx.sessions import session_options, start_session
from tensorstep.watch.mismatch import Precision, Tolerance, mismatch


def complaint(path: Path) -> str:
    """What `onnx.checker` has against a file, or ""."""
    refuse_undecoded(path)
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return plain_message(error).partition(" ==> Context")[0].rstrip(". ")
    return ""


def replay(part: Part, folder: Path, provider: str) -> dict[str, Any]:
    """`problem` says how the runtime, with its default optimisations, fails to give the part's outputs."""
    levels, arrays = ort.GraphOptimizationLevel, (part.inputs | part.outputs).values()
    options = session_options(None)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    tolerance = Tolerance(max([Precision.FLOAT32, *(Precision.of(each.dtype.name) for each in arrays)]))

    def trouble(level: Any) -> str:
        options.graph_optimization_level = level
        try:
            run = start_session(part.model, list(part.inputs), list(part.outputs), options, provider)
            made = run(list(part.inputs.values()))
        except Exception as error:  # the runtime's errors share no narrower base
            return f"fails: {plain_message(error).rstrip('. ')}"
        for (name, expected), actual in zip(part.outputs.items(), made):
            found = mismatch(actual, expected, tolerance)
            # Saved zeros give no scale to judge by, and an overflow often ends in them.
            if found.beyond or (found.max_abs and not expected.any()):
                return f"gives another {name}: {found.text}"
        return ""

    if not (optimised := trouble(levels.ORT_ENABLE_ALL)):
        return {"problem": ""}
    if plain := trouble(levels.ORT_DISABLE_ALL):
        return {"problem": f"The outputs were saved op by op. Given the whole part, ONNX Runtime {plain}."}
    return {
        "problem": "ONNX Runtime reproduces the saved outputs only with its graph optimisations off. "
        f"With them it {optimised}."
    }
