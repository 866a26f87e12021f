"""One of the two models, with what a first run has taught about its tensors."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.executor import Executor
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.targets.onnx.replay import is_random
from tensorstep.targets.onnx.values import dense, shown
from tensorstep.watch.mismatch import Precision
from tensorstep.watch.stats import is_numeric, portable
from tensorstep.wire.events import Place

_SAMPLED = 128
_SEARCHED = 64
"""How many tensors are looked through for the nearest paired ones."""
_MOST_FOLDED = 3
_KEEP_CODE = ("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Resize", "Pad", "Split")
_BLOCKED = "com.microsoft.nchwc"
_QUANTIZING = re.compile(r"[qQ]uantize|^Q[A-Z]|Integer|NBits|Bnb4")
_CONVERSIONS = ("Cast", "CastLike", "Identity", "QuantizeLinear", "DequantizeLinear")


class Sample(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    values: np.ndarray
    """From the same positions in every tensor of this size."""

    @property
    def is_real(self) -> bool:
        return Precision.of(self.dtype) is not Precision.EXACT


class Code(NamedTuple):
    """How the integers of a quantized tensor stand for real numbers."""

    scale: np.float32
    zero: np.float32


class ModelRun:
    """Model A or B of a comparison, ready to run op by op. Jobs use it on the target's main thread."""

    def __init__(self, executor: Executor, inputs: dict[str, Any]) -> None:
        self.executor, self.inputs, self.model = executor, inputs, executor.model
        self.plan = self.model.main
        self.instructions = self.plan.instructions
        self.stored = self.model.all_stored(self.plan)
        self.maker: dict[str, Instruction] = {}
        self.readers: dict[str, list[Instruction]] = defaultdict(list)
        self.live = set(inputs)
        """The tensors that do not follow from the weights alone."""
        self._blocked: set[str] = set()
        """Those that the runtime has put in a layout of its own, which answer to nothing in another model."""
        self.place = {node.name: Place(0, node.id) for node in self.plan.inputs}
        for each in self.instructions:
            reads, writes = each.entry.reads, [*filter(None, each.entry.writes)]
            for name in dict.fromkeys(reads):
                self.readers[name].append(each)
            self.maker.update(dict.fromkeys(writes, each))
            self.place.update(
                (name, Place(0, each.node.id, each.entry.writes.index(name))) for name in writes
            )
            if is_random(each) or not self.live.isdisjoint(reads):
                self.live.update(writes)
            if (
                each.entry.proto.domain == _BLOCKED or not self._blocked.isdisjoint(reads)
            ) and each.node.op != "ReorderOutput":
                self._blocked.update(writes)
        self.outputs = [node.name for node in self.plan.outputs]
        self.codes = self._codes()
        self.samples: dict[str, Sample] = {}
        self.drawn: dict[int, Sequence[Any]] = {}
        """By node, the results of its random ops, which every later run uses again."""
        self.ran = 0
        """How many of its ops can run."""
        self.failure = ""

    def first_run(
        self, draw: Callable[[Instruction, list[Any]], list[Any]] = lambda _, made: made
    ) -> Iterator[None]:
        """`draw` may replace what a random op has made."""
        alive = self.start()
        self._sample(self.inputs)
        for instruction in self.instructions:
            inputs = [alive[name] for name in instruction.entry.reads]
            try:
                made = self.executor.apply(instruction, inputs)
            except TensorstepError as error:
                self.failure = str(error)
                return
            if is_random(instruction, inputs):
                made = draw(instruction, made)
                self.drawn[instruction.node.id] = made
            alive.update(written := dict(zip(instruction.entry.writes, made)))
            self._sample(written)
            for name in instruction.frees:
                del alive[name]
            self.ran += 1
            yield

    def same_draws(self) -> Callable[[Instruction, list[Any]], list[Any]]:
        """For another model's `first_run`: its random ops take this one's numbers, in turn for each type and shape."""

        def key(op: str, made: Any) -> tuple[Any, ...]:
            return op, *(getattr(each, "shape", None) for each in made)

        waiting: dict[tuple[Any, ...], deque[Any]] = defaultdict(deque)
        for node, made in self.drawn.items():
            waiting[key(self.model.program.nodes[node].op, made)].append(made)

        def draw(op: Instruction, made: list[Any]) -> list[Any]:
            ours = waiting[key(op.node.op, made)]
            drawn = ours.popleft() if ours else made
            return [
                own.astype(each.dtype) if isinstance(each, np.ndarray) else own
                for own, each in zip(drawn, made)
            ]

        return draw

    def start(self) -> dict[str, Any]:
        return self.executor.start(self.inputs).alive

    def apply(self, instruction: Instruction, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.drawn.get(instruction.node.id) or self.executor.apply(instruction, inputs)

    def converted(self, instruction: Instruction | None) -> str | None:
        """The tensor that this op only gives in another type, if that is what it does."""
        if instruction is None or instruction.node.op not in _CONVERSIONS:
            return None
        if not (any(instruction.entry.reads[:1]) and any(instruction.entry.writes[:1])):
            return None
        source, result = instruction.entry.reads[0], instruction.entry.writes[0]
        if instruction.node.op.startswith("Cast") and source in self.samples and result in self.samples:
            before, after = self.samples[source], self.samples[result]
            if not ((before.is_real and after.is_real) or np.array_equal(before.values, after.values)):
                return None
        return source

    def root(self, name: str) -> str:
        while (source := self.converted(self.maker.get(name))) is not None:
            name = source
        return name

    def users(self, name: str) -> list[Instruction]:
        """The ops that read it or a conversion of it, the conversions among them."""
        found = list(self.readers.get(name, ()))
        for each in found:
            if self.converted(each) is not None:
                found += (later for later in self.readers.get(each.entry.writes[0], ()) if later not in found)
        return found

    def behind(self, op: Instruction, is_paired: Callable[[str], bool]) -> tuple[set[str], Precision]:
        """The nearest paired tensors that the op's results come from, and the coarsest precision since them."""
        reached, precision = list(dict.fromkeys(op.entry.reads)), self.precision(op)
        for name in reached:
            if name in self.maker and not is_paired(name) and len(reached) < _SEARCHED:
                precision = max(precision, self.precision(self.maker[name]))
                reached += (each for each in self.maker[name].entry.reads if each not in reached)
        return {name for name in reached if name in self.live and is_paired(name)}, precision

    def followers(self, name: str) -> list[str]:
        """What becomes of a tensor in the next ops that could be folded into its own, such as a bias or a norm."""
        chain = [name]
        while len(chain) <= _MOST_FOLDED and len(readers := self.readers.get(chain[-1], [])) == 1:
            entry = readers[0].entry
            after = self.samples.get(entry.writes[0]) if entry.writes else None
            if (
                len(self.live.intersection(entry.reads)) > 1
                or after is None
                or after.shape != self.samples[name].shape
            ):
                break
            chain.append(entry.writes[0])
        return chain[1:]

    def precision(self, instruction: Instruction) -> Precision:
        """The coarsest among the types that the op reads and writes, and what its weights went through."""
        entry = instruction.entry
        if _QUANTIZING.search(instruction.node.op) or not self.codes.keys().isdisjoint(entry.writes):
            return Precision.QUANTIZED
        found = [Precision.of(self.dtype(name)) for name in (*entry.reads, *entry.writes)]
        weights = [self.maker[name] for name in entry.reads if name in self.maker and name not in self.live]
        found += (self.precision(each) for each in weights if self.converted(each) is not None)
        for plan in (instruction.callees or {}).values():
            found += (Precision.of(spec.dtype or "") for node in plan.sources for spec in node.outputs)
        return max(found, default=Precision.EXACT)

    def dtype(self, name: str) -> str:
        known = self.samples.get(name) or self.stored.get(name)
        return "" if known is None else str(known.dtype)

    def real(self, name: str, value: Any) -> np.ndarray:
        """The numbers that a tensor stands for."""
        code = self.codes.get(name)
        return dense(value) if code is None else (portable(value).astype(np.float32) - code.zero) * code.scale

    def like(self, own: Any, name: str, real: np.ndarray) -> Any:
        """`real` in the type of this side's tensor, or as near as that type goes."""
        if not isinstance(own, np.ndarray) or own.shape != real.shape or is_numeric(own) != is_numeric(real):
            return own
        with np.errstate(all="ignore"):
            if (code := self.codes.get(name)) is not None:
                limits = np.iinfo(own.dtype)
                real = np.clip(np.rint(np.nan_to_num(real / code.scale)) + code.zero, limits.min, limits.max)
            elif own.dtype == np.float16 != real.dtype:
                limit = np.finfo(np.float16).max
                real = np.where(np.isinf(real), real, np.clip(real, -limit, limit))
            return np.asarray(real).astype(own.dtype, copy=False)

    def _codes(self) -> dict[str, Code]:
        """Whatever reads a quantized tensor is given its scale and zero point next."""
        codes: dict[str, Code] = {}
        for each in reversed(self.instructions):
            reads, op = each.entry.reads, each.node.op
            if op in _KEEP_CODE and each.entry.writes[0] in codes:
                codes[reads[0]] = codes[each.entry.writes[0]]
            for port, name in enumerate(reads if op.startswith(("Dequantize", "QLinear", "QGemm")) else ()):
                scale, zero = (self.stored.get(other) for other in [*reads, "", ""][port + 1 : port + 3])
                if name in self.live and scale is not None and zero is not None:
                    is_pair = (
                        scale.size == zero.size == 1 and scale.dtype.kind == "f" and zero.dtype.kind in "iu"
                    )
                    if is_pair and scale.item():
                        codes[name] = Code(np.float32(scale.item()), np.float32(zero.item()))
        return codes

    def _sample(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if name and shown(value) is not None and name not in self._blocked:
                array = dense(value)
                picked = self.real(name, array.flat[_positions(array.size)])
                numbers = (
                    np.abs(picked)
                    if picked.dtype.kind == "c"
                    else picked
                    if is_numeric(picked)
                    else picked[:0]
                )
                dtype = "float8" if name in self.codes else array.dtype.name
                self.samples[name] = Sample(dtype, array.shape, portable(numbers).astype(np.float64))


@lru_cache(maxsize=1024)
def _positions(size: int) -> np.ndarray:
    return np.arange(size) if size <= _SAMPLED else np.random.default_rng(size).integers(size, size=_SAMPLED)
