"""Time groups of ops on their real inputs, as they are and optimised as one graph."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Generator, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from tensorstep.agent.jobs import Job
from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.compare.optimised import optimising_options
from tensorstep.targets.onnx.fusion.groups import entering, group_model
from tensorstep.targets.onnx.fusion.survey import LEVEL
from tensorstep.targets.onnx.job_context import JobContext
from tensorstep.targets.onnx.numpy_ops import Kernel
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.targets.onnx.protos import ModelProto
from tensorstep.targets.onnx.sessions import session_options, start_session
from tensorstep.wire.timing import Timing

_HELD_BYTES = 512 << 20
_ROUND_SECONDS = 0.0004
_DEVIATIONS_PER_MEDIAN = 1.4826


def time_groups(
    context: JobContext, groups: list[list[int]], rounds: int, seconds: float, folder: str, doing: str
) -> Job:
    """In the order given, until the time is up. A group that was not timed gets null."""
    side = ModelRun(context.executor(), context.feed.arrays(0))
    by_node = {op.node.id: op for op in side.instructions}
    chosen = [[by_node[node] for node in sorted(group)] for group in groups]
    values = yield from _inputs_of(side, chosen, doing)
    timings: list[Timing | None] = [None] * len(groups)
    start = perf_counter()
    for index, ops in enumerate(chosen):
        if (spent := perf_counter() - start) > seconds:
            break
        yield max(spent / seconds, index / len(chosen)), doing
        try:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                timings[index] = _timed(side, ops, values, rounds, Path(scratch, "group.onnx"))
        except Exception:  # its inputs were not held, or the runtime, whose errors share no base, refuses it
            continue
    return {"timings": timings}


def _inputs_of(
    side: ModelRun, groups: list[list[Instruction]], doing: str
) -> Generator[tuple[float, str], None, dict[str, Any]]:
    """Those of the first groups, as far as they fit in memory."""
    first_use: dict[str, int] = {}
    for index, ops in enumerate(groups):
        for name in entering(ops):
            first_use.setdefault(name, index)
    alive = side.start()
    given, held, size = dict(alive), {}, 0
    last = max((side.maker[name].node.id for name in first_use if name in side.maker), default=-1)
    for op in (each for each in side.instructions if each.node.id <= last):
        yield 0.0, doing
        for name, value in zip(op.entry.writes, side.apply(op, [alive[name] for name in op.entry.reads])):
            alive[name] = value
            if name in first_use and isinstance(value, np.ndarray):
                held[name], size = value, size + value.nbytes
        while size > _HELD_BYTES:
            size -= held.pop(max(held, key=first_use.__getitem__)).nbytes
        for name in op.frees:
            del alive[name]
    return given | held


def _timed(
    side: ModelRun, ops: list[Instruction], values: dict[str, Any], rounds: int, scratch: Path
) -> Timing:
    model, feeds = group_model(side, ops, values)
    names, inputs = (list(feeds), [each.name for each in model.graph.output]), list(feeds.values())
    provider = side.executor.runtime.provider
    plain = start_session(model, *names, session_options(None), provider)
    fused = start_session(model, *names, optimising_options(scratch, LEVEL, None), provider)
    after = ModelProto.FromString(scratch.read_bytes()).graph.node
    rewritten = Counter(each.op_type for each in after) != Counter(op.node.op for op in ops)
    for kernel in (plain, fused):
        kernel(inputs)
    repeats = max(int(_ROUND_SECONDS / _seconds(plain, inputs, 1)), 1)
    times = np.empty((rounds, 2))
    for turn in range(rounds):
        # Whichever goes second finds the inputs in the cache.
        for form in (0, 1) if turn % 2 else (1, 0):
            times[turn, form] = _seconds((plain, fused)[form], inputs, repeats) * 1e6
    gains = times[:, 0] - times[:, 1]
    gain = float(np.median(gains))
    spread = _DEVIATIONS_PER_MEDIAN * float(np.median(np.abs(gains - gain)))
    return Timing(float(np.median(times[:, 0])), float(np.median(times[:, 1])), gain, spread, rewritten)


def _seconds(kernel: Kernel, inputs: Sequence[Any], repeats: int) -> float:
    start = perf_counter()
    for _ in range(repeats):
        kernel(inputs)
    return (perf_counter() - start) / repeats
