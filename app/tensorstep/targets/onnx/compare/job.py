"""Compare the target, as A, with another model or with its optimised self, as B."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensorstep.agent.jobs import Job
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.targets.onnx.compare.differences import Differences
from tensorstep.targets.onnx.compare.lockstep import Lockstep
from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.compare.optimised import save_optimised
from tensorstep.targets.onnx.compare.overflows import is_hidden_by_runtime
from tensorstep.targets.onnx.compare.pairing import Pairing, match_names
from tensorstep.targets.onnx.compare.verdict import judge
from tensorstep.targets.onnx.describe import unwrapped
from tensorstep.targets.onnx.feed import Feed
from tensorstep.targets.onnx.input_files import conformed, listing
from tensorstep.targets.onnx.job_context import JobContext
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.replay import Replay
from tensorstep.watch.mismatch import Tolerance
from tensorstep.watch.stats import portable

_HIDDEN = (
    " Plain ONNX Runtime on a CPU hides this, as it drops such casts and computes in float32. "
    "A device that computes in float16 will show it."
)


def compare(
    context: JobContext, other: str | None, level: str, folder: str, rtol: float | None, atol: float | None
) -> Job:
    """`folder` is for scratch files. Afterwards the service `save_pair` gives any pair's values."""
    executor = context.executor()
    if other is None:
        yield 0.0, "Optimising the model"
        path = save_optimised(
            context.model.path, Path(folder), level, executor.runtime.provider, context.launch.threads
        )
    model = runnable(path if other is None else Path(other))
    feed = feed_for_both(context, model)
    a = ModelRun(executor, feed.arrays(0))
    b = ModelRun(context.executor(model), inputs_for(model, a.model, a.inputs))
    yield from run_both(a, b, 0.5)
    if a.failure:
        return {"failed": f"In {a.model.path.name}, {a.failure}"}
    matches = Pairing(a, b).matches
    lockstep = Lockstep(a, b, matches, Tolerance(rtol=rtol, atol=atol))
    yield from _counted(lockstep.run(), b, 0.5, 0.5, "Measuring each op's own error")
    found = judge(a, b, lockstep, Differences(a, b, matches))
    spoils_output = any(each.is_output and math.isinf(each.total.max_abs) for each in found.pairs)
    overflowed = spoils_output and found.cause in lockstep.overflows.harmful
    if overflowed and is_hidden_by_runtime(b, context.launch.threads):
        found.verdict += _HIDDEN
    paired = {a.root(each.name) for each in matches.values()}
    found.unpaired_a = [name for name in _computed(a) if a.root(name) not in paired]
    found.unpaired_b = [name for name in _computed(b) if name not in matches]
    found.notes = [feed.notice] * bool(feed.notice)
    found.notes += ["B's random ops were given the numbers that A's drew."] * bool(a.drawn and b.drawn)
    context.services["save_pair"] = partial(_save_pair, a, b)
    comparison = {each.name: getattr(found, each.name) for each in fields(found)}
    return {"comparison": comparison, "program": model.program.to_json()}


def runnable(path: Path) -> Model:
    model = Model(path, Program())
    if problem := model.obstacle():
        raise TensorstepError(problem)
    return model


def run_both(a: ModelRun, b: ModelRun, share: float) -> Iterator[tuple[float, str]]:
    yield from _counted(a.first_run(), a, 0.0, share / 2, "Running A")
    if not a.failure:
        yield from _counted(b.first_run(a.same_draws()), b, share / 2, share / 2, "Running B")


def _computed(side: ModelRun) -> list[str]:
    """The ops' results, without the weights that are only converted."""
    return [name for name, op in side.maker.items() if name in side.live or side.converted(op) is None]


def _counted(
    work: Iterator[None], side: ModelRun, start: float, share: float, doing: str
) -> Iterator[tuple[float, str]]:
    for done, _ in enumerate(work):
        yield start + share * done / len(side.instructions), doing


def feed_for_both(context: JobContext, other: Model) -> Feed:
    """Made-up inputs take B's fixed sizes where A's are symbolic."""
    if context.feed.is_given:
        return context.feed
    ours, theirs = (
        {spec.name: spec for _, spec in map(unwrapped, each.main.input_types)}
        for each in (context.model, other)
    )
    dims = {
        symbol: size
        for name, own in match_names([*ours], [*theirs]).items()
        for symbol, size in zip(ours[own].shape or (), theirs[name].shape or ())
        if isinstance(symbol, str) and isinstance(size, int)
    }
    return Feed(context.model, replace(context.launch, dims=dims | context.launch.dims), context.infer)


def inputs_for(model: Model, a: Model, inputs: dict[str, Any]) -> dict[str, Any]:
    declared = {spec.name: (wrappers, spec) for wrappers, spec in map(unwrapped, model.main.input_types)}
    names = match_names([*inputs], [*declared])
    # The runtime leaves an old model's folded weights behind as inputs.
    read = {name for op in model.main.instructions for name in op.entry.reads}
    if extra := [name for name in declared if name not in names and name in read]:
        raise TensorstepError(
            f"{model.path.name} takes {listing(extra)}, which {a.path.name} does not: "
            f"its inputs are {listing([*inputs])}."
        )
    try:
        return {
            name: conformed(inputs.get(names.get(name, "")), spec, wrappers, f"in {a.path.name}")
            for name, (wrappers, spec) in declared.items()
        }
    except TensorstepError as error:
        raise TensorstepError(str(error).replace("the model takes", f"{model.path.name} takes")) from None


def _save_pair(a: ModelRun, b: ModelRun, ours: list[int], theirs: list[int], path: str) -> dict[str, Any]:
    """Makes both tensors again, and saves the numbers that they stand for as `a` and `b` of an .npz file."""
    arrays = {}
    for key, side, (node, slot) in (("a", a, ours), ("b", b, theirs)):
        name, known = side.model.program.nodes[node].outputs[slot].name, side.start()
        for op in side.instructions:
            known.update(zip(op.entry.writes, side.drawn.get(op.node.id, ())))
        arrays[key] = portable(side.real(name, Replay(side.executor).value(name, known.get)))
    np.savez(path, allow_pickle=False, **arrays)
    return {}
