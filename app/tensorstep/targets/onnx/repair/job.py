"""Build repaired models of B on request, and measure them in plain ONNX Runtime."""

from __future__ import annotations

import contextlib
import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from tensorstep.agent.jobs import Job
from tensorstep.errors import TensorstepError
from tensorstep.system.files import replacing
from tensorstep.targets.onnx.compare.job import feed_for_both, inputs_for, run_both, runnable
from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.compare.pairing import Pairing, match_names
from tensorstep.targets.onnx.error_text import plain_message, refuse_undecoded
from tensorstep.targets.onnx.feed import Feed
from tensorstep.targets.onnx.job_context import JobContext
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.targets.onnx.reader import MAX_FILE
from tensorstep.targets.onnx.repair.rebuild import Rebuilder, stored_in
from tensorstep.targets.onnx.sessions import CPU, session_options
from tensorstep.watch.mismatch import Tolerance, mismatch, percent_text

_HIDDEN_IF_TIMES = 10
_NOTICEABLE = 0.01


def begin_repair(context: JobContext, other: str, inputs: list[str], folder: str) -> Job:
    """Lists the ops that B has lowered. Afterwards `try_repair` and `save_repair` take positions in that list."""
    theirs = runnable(Path(other))
    feeds = [Feed(context.model, replace(context.launch, inputs=each), context.infer) for each in inputs]
    feeds = feeds or [feed_for_both(context, theirs)]
    batches = [feed.arrays(0) for feed in feeds]
    ours = _in_opset_of(theirs, context.model, Path(folder))
    a = ModelRun(context.executor(ours), batches[0])
    b = ModelRun(context.executor(theirs), inputs_for(theirs, context.model, batches[0]))
    yield from run_both(a, b, 0.8)
    for side, name in ((a, context.model.path.name), (b, theirs.path.name)):
        if side.failure:
            return {"failed": f"In {name}, {side.failure}"}
    if a.drawn:
        raise TensorstepError(f"{context.model.path.name} draws random numbers, so no two of its runs agree.")
    yield 0.8, "Measuring B"
    repair = _Repair(context, Rebuilder(a, b, Pairing(a, b).matches), batches, Path(folder))
    context.services.update(try_repair=repair.attempt, save_repair=repair.save)
    return {
        "ops": [(op.node.name, op.node.op) for op in repair.lowered],
        "before": repair.before,
        "size_of_a": _size(a),
        "notes": [*dict.fromkeys(filter(None, (feed.notice for feed in feeds))), *repair.notes],
    }


def _in_opset_of(b: Model, a: Model, folder: Path) -> Model:
    """A quantizer may have raised the opset, and a model has only one."""
    ours, theirs = ({each.domain: each.version for each in side.main.opsets}.get("") for side in (a, b))
    if ours and theirs and ours != theirs:
        with contextlib.suppress(
            RuntimeError, ValueError, onnx.version_converter.ConvertError
        ):  # most ops mean the same in both
            converted = onnx.version_converter.convert_version(onnx.load(a.path), theirs)
            onnx.save(converted, path := folder / a.path.name)
            return runnable(path)
    return a


class _Repair:
    def __init__(
        self, context: JobContext, rebuilder: Rebuilder, batches: list[dict[str, Any]], folder: Path
    ) -> None:
        self._context, self._rebuilder, self._folder = context, rebuilder, folder
        a, b = rebuilder.a, rebuilder.b
        self.lowered, self._store = rebuilder.lowered, stored_in(folder / "weights")
        self._expected = self._plain(context.model.path, batches)
        self._batches = [inputs_for(b.model, context.model, each) for each in batches]
        self._outputs = match_names(a.outputs, b.outputs)
        if not self._outputs:
            raise TensorstepError(f"{a.model.path.name} and {b.model.path.name} have no output in common.")
        plain = self._error(self._plain(b.model.path, self._batches))
        self._has_halves = any(each.dtype == "float16" for each in b.samples.values())
        strict = self._error(self._strict(b.model)) if self._has_halves else 0.0
        self._is_hidden = strict > max(_HIDDEN_IF_TIMES * plain, _NOTICEABLE)
        self.notes = [
            f"With every op in float16, as on a GPU, B is off by {percent_text(strict)}. ONNX Runtime on a CPU hides "
            "that by computing in float32, so the repair has to hold both ways."
        ] * self._is_hidden
        self.before = self._result([], plain, strict if self._is_hidden else plain, _size(b))

    def attempt(self, ops: list[int]) -> dict[str, Any]:
        model, restored = self._rebuilder.build(self._chosen(ops), self._store)
        (path := self._folder / "attempt.onnx").write_bytes(model.SerializeToString())
        return self._measured(path, restored, _stored_size(model))

    def save(self, ops: list[int], path: str) -> dict[str, Any]:
        """The figures are those of the file as it was written."""
        output, chosen = Path(path), self._chosen(ops)
        model, restored = self._rebuilder.build(chosen, self._store)
        beside = 0
        if _stored_size(model) < MAX_FILE:
            model, _ = self._rebuilder.build(chosen, onnx.numpy_helper.from_array)
        else:
            (data := self._folder / f"{output.name}.data").unlink(missing_ok=True)
            model, _ = self._rebuilder.build(chosen, stored_in(data))
            with data.open("rb") as source, replacing(output.with_name(data.name)) as file:
                shutil.copyfileobj(source, file)
            beside = data.stat().st_size
        with replacing(output) as file:
            file.write(model.SerializeToString())
        return self._measured(output, restored, output.stat().st_size + beside)

    def _chosen(self, ops: list[int]) -> dict[Instruction, None]:
        return dict.fromkeys(self.lowered[each] for each in sorted(ops))

    def _measured(self, path: Path, restored: list[Instruction], size: int) -> dict[str, Any]:
        plain = self._error(self._plain(path, self._batches))
        strict = self._error(self._strict(runnable(path))) if self._is_hidden else plain
        return self._result(restored, plain, max(plain, strict), size)

    def _result(self, restored: list[Instruction], plain: float, worst: float, size: int) -> dict[str, Any]:
        a, nodes = self._rebuilder.a, self._rebuilder.a.model.program.nodes
        live = [op.node for op in restored if not a.live.isdisjoint(op.entry.writes)]
        # A converter also lowers the Constant nodes, and the dynamic quantizer first turns a Gemm into a MatMul.
        sources = [nodes[port.node] for op in restored for port in op.node.inputs if port]
        more = [node.name for node in sources if node.op == "Constant" and self._has_halves]
        more += [f"{node.name}_MatMul" for node in live if node.op == "Gemm" and not self._has_halves]
        names = [op.node.name for op in restored]
        return {
            "restored": [node.name for node in live],
            "exclude": [*dict.fromkeys(names + more)],
            "plain_error": plain,
            "error": worst,
            "size": size,
        }

    def _plain(self, path: Path, batches: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        refuse_undecoded(path)
        options = session_options(self._context.launch.threads)
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        providers = [*dict.fromkeys((self._rebuilder.a.executor.runtime.provider, CPU))]
        try:
            session = ort.InferenceSession(path, options, providers, enable_fallback=False)
            names, wanted = (
                [each.name for each in session.get_outputs()],
                [each.name for each in session.get_inputs()],
            )
            return [
                dict(zip(names, session.run(None, {name: each[name] for name in wanted}))) for each in batches
            ]
        except Exception as error:  # the runtime's errors share no narrower base
            raise TensorstepError(
                f"ONNX Runtime cannot run {path.name}: {plain_message(error).rstrip('. ')}."
            ) from None

    def _strict(self, model: Model) -> list[dict[str, Any]]:
        executor, names = self._context.executor(model), [node.name for node in model.main.outputs]
        return [dict(zip(names, executor.run(executor.start(each)))) for each in self._batches]

    def _error(self, results: list[dict[str, Any]]) -> float:
        errors = [
            mismatch(np.asarray(found[name]), np.asarray(expected[own]), Tolerance()).relative
            for found, expected in zip(results, self._expected)
            for name, own in self._outputs.items()
        ]
        return max(math.inf if math.isnan(each) else each for each in errors)


def _size(side: ModelRun) -> int:
    """With any external data."""
    return max(side.model.path.stat().st_size, sum(each.nbytes for each in side.stored.values()))


def _stored_size(model: onnx.ModelProto) -> int:
    lengths = (
        entry for each in model.graph.initializer for entry in each.external_data if entry.key == "length"
    )
    return model.ByteSize() + sum(int(entry.value) for entry in lengths)
