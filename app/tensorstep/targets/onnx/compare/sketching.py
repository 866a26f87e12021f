"""Run the model for a comparison with something that lives in another process, such as the PyTorch model it came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorstep.agent.jobs import Job
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node
from tensorstep.targets.onnx.about import runtime_refusal
from tensorstep.targets.onnx.executor import Observer
from tensorstep.targets.onnx.job_context import JobContext
from tensorstep.targets.onnx.protos import numpy_dtype
from tensorstep.targets.onnx.values import dense, shown
from tensorstep.watch.mismatch import Precision, Tolerance, mismatch
from tensorstep.watch.sketch import sketch
from tensorstep.watch.stats import portable


def begin_sketching(context: JobContext) -> Job:
    """Adds the services of `_Runner`, and says why plain ONNX Runtime refuses the file, if it does."""
    runner = _Runner(context)
    context.services.update(run_file=runner.run, measure_file=runner.measure, save_tensor=runner.save)
    yield 0.0, "Loading the file"
    return {"refusal": runtime_refusal(context.model, context.launch.threads)}


class _Runner(Observer):
    """Each method takes a trial's folder, whose `feeds.npz` and `draws.npz` go in by position."""

    def __init__(self, context: JobContext) -> None:
        self._executor, self._plan = context.executor(), context.model.main
        self._failures: list[tuple[int, str]] = []
        self._refused: list[int] = []

    def fell_back(self, node: Node, reason: str) -> None:
        self._refused.append(node.id)

    def run(self, folder: str, op_by_op: bool) -> dict[str, Any]:
        sketches, outputs = [], {}
        for node, slot, value in self._tensors(folder):
            if node.kind == "output":
                outputs[str(node.id)] = portable(value)
            if op_by_op and (made := sketch(value)):
                sketches.append((node.id, slot, made))
        np.savez(Path(folder, "results.npz"), allow_pickle=False, **outputs)
        return {"failures": self._failures, "sketches": sketches, "refused": self._refused}

    def measure(
        self, folder: str, wanted: list[tuple[int, int, str]], rtol: float | None, atol: float | None
    ) -> dict[str, Any]:
        """Each tensor against the .npy file that is named with it."""
        files, found = {(node, slot): path for node, slot, path in wanted}, []
        for node, slot, value in self._tensors(folder):
            if (node.id, slot) in files:
                expected = np.load(files[node.id, slot])
                tolerance = Tolerance(Precision.of(value.dtype.name), rtol, atol)
                found.append((node.id, slot, mismatch(value, expected, tolerance)))
        return {"found": found}

    def save(self, folder: str, port: list[int], path: str) -> dict[str, Any]:
        for node, slot, value in self._tensors(folder):
            if [node.id, slot] == port:
                np.save(path, portable(value))
                return {}
        raise TensorstepError("The file failed before it made this tensor.")

    def _tensors(self, folder: str) -> Iterator[tuple[Node, int, np.ndarray]]:
        """After a failure it goes on with the ops that do not depend on the one that failed."""
        plan, self._failures = self._plan, []
        with np.load(Path(folder, "feeds.npz")) as feeds, np.load(Path(folder, "draws.npz")) as drawn:
            draws = [*drawn.values()]
            inputs = {
                node.name: array.astype(numpy_dtype(node.outputs[0].dtype or array.dtype.name))
                for node, array in zip(plan.inputs, feeds.values())
            }
        alive = self._executor.start(inputs).alive
        yield from ((node, 0, alive[node.name]) for node in (*plan.inputs, *plan.given_outputs))
        for op in plan.instructions:
            if all(name in alive for name in op.entry.reads):
                try:
                    made = self._executor.apply(op, [alive[name] for name in op.entry.reads], self)
                except TensorstepError as error:
                    self._failures.append((op.node.id, str(error)))
                    continue
                if op.node.op.startswith("Random"):
                    made = _redrawn(made, draws)
                alive.update(zip(op.entry.writes, made))
                results = [(op.node, slot, each) for slot, each in enumerate(made)]
                results += [(node, 0, alive[node.name]) for node in op.completes]
                yield from (
                    (node, slot, dense(each)) for node, slot, each in results if shown(each) is not None
                )
            for name in op.frees:
                alive.pop(name, None)


def _redrawn(made: Sequence[np.ndarray], draws: list[np.ndarray]) -> list[np.ndarray]:
    at = next((at for at, each in enumerate(draws) if each.shape == made[0].shape), None)
    return [made[0] if at is None else draws.pop(at).astype(made[0].dtype)]
