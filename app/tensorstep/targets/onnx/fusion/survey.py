"""Run the model once, and see which of its tensors the runtime's optimiser does away with."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator
from pathlib import Path

import onnxruntime as ort

from tensorstep.agent.jobs import Job
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program, TensorSpec
from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.compare.optimised import save_optimised
from tensorstep.targets.onnx.compare.pairing import Pairing
from tensorstep.targets.onnx.fusion.groups import group_model
from tensorstep.targets.onnx.job_context import JobContext
from tensorstep.targets.onnx.model import Model

LEVEL = "extended"
"""The next level changes the layout of whole networks, which no group can show by itself."""


def survey(context: JobContext, folder: str) -> Job:
    executor = context.executor()
    side = ModelRun(executor, context.feed.arrays(0))
    for _ in side.first_run():
        yield side.ran / len(side.instructions) / 2, "Running the model"
    notes = [context.feed.notice] * bool(context.feed.notice)
    if side.failure:
        notes.append(f"Only the ops before the first failure are planned: {side.failure}")
    rewritten: list[list[int]] = []
    try:
        optimised = _optimised(context, side, Path(folder))
        for _ in optimised.first_run(side.same_draws()):
            yield (
                (1 + optimised.ran / len(optimised.instructions)) / 2,
                "Running it as the runtime optimises it",
            )
        if optimised.failure:
            raise TensorstepError(f"Once optimised, {optimised.failure}")
        rewritten = list(_rewritten(side, Pairing(side, optimised)))
    except TensorstepError as error:
        notes.append(f"What the runtime fuses by itself is not known. {error}")
    ran = [op.node for op in side.instructions[: side.ran]]
    threads = context.launch.threads or os.cpu_count()
    return {
        "specs": [
            (node.id, [_real(side, spec) for spec in node.outputs]) for node in (*side.plan.inputs, *ran)
        ],
        "folded": [node.id for node in ran if not any(spec.name in side.live for spec in node.outputs)],
        "rewritten": rewritten,
        "machine": f"{platform.node()} {platform.machine()} {ort.__version__} {executor.runtime.provider} {threads}",
        "notes": notes,
    }


def _real(side: ModelRun, spec: TensorSpec) -> TensorSpec:
    sample = side.samples.get(spec.name)
    if sample is None:
        return TensorSpec(spec.name)
    return TensorSpec(spec.name, "int8" if spec.name in side.codes else sample.dtype, sample.shape)


def _optimised(context: JobContext, side: ModelRun, folder: Path) -> ModelRun:
    path = context.model.path
    if side.failure and side.ran:
        part, _ = group_model(side, side.instructions[: side.ran], side.start())
        (path := folder / "runnable.onnx").write_bytes(part.SerializeToString())
    model = Model(
        save_optimised(path, folder, LEVEL, side.executor.runtime.provider, context.launch.threads), Program()
    )
    return ModelRun(
        context.executor(model), {node.name: side.inputs.get(node.name) for node in model.main.inputs}
    )


def _rewritten(side: ModelRun, pairing: Pairing) -> Iterator[list[int]]:
    """The sets of ops that are joined by tensors which no longer exist."""
    kept = {each.name for each in pairing.matches.values()}
    ops = [op for op in side.instructions[: side.ran] if not op.node.computes_shape]
    set_of = {op: [op] for op in ops if not side.live.isdisjoint(op.entry.writes)}
    for op in set_of:
        for name in op.entry.reads:
            maker = side.maker.get(name)
            if maker in set_of and name not in kept and set_of[maker] is not set_of[op]:
                larger, smaller = sorted((set_of[maker], set_of[op]), key=len, reverse=True)
                larger += smaller
                set_of.update(dict.fromkeys(smaller, larger))
    return (
        [op.node.id for op in each]
        for each in {id(each): each for each in set_of.values()}.values()
        if len(each) > 1
    )
