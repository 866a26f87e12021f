"""Which tensor of A each tensor of B stands for. Names alone mislead, so structure and values have a say too."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.watch.mismatch import Precision, Tolerance

_CLAMPS = ("Relu", "Clip")
_COMMUTES = ("Add", "Mul", "Sum", "Min", "Max", "And", "Or", "Equal")
_SEARCHED = 64
"""How many tensors are looked through for one of equal values."""
_ALIKE, _SAME = 0.3, 0.05
_WIDENED = "InsertedPrecisionFreeCast_"
"""The runtime puts this before the name of a float16 tensor that it computes in float32."""


class Match(NamedTuple):
    name: str
    """In A."""
    how: str


def match_names(ours: list[str], theirs: list[str]) -> dict[str, str]:
    """B's inputs or outputs to A's: by name, and the rest by position if they are as many."""
    left, right = [name for name in ours if name not in theirs], [name for name in theirs if name not in ours]
    return {name: name for name in theirs if name in ours} | (
        dict(zip(right, left)) if len(left) == len(right) else {}
    )


class Pairing:
    def __init__(self, a: ModelRun, b: ModelRun) -> None:
        self._a, self._b = a, b
        self.matches = {
            theirs: Match(ours, "name" if ours == theirs else "structure")
            for theirs, ours in match_names([*a.inputs], [*b.inputs]).items()
            if theirs in b.samples and ours in a.samples
        }
        self._outputs = match_names(a.outputs, b.outputs)
        self._taken = {a.root(each.name) for each in self.matches.values()}
        self._promised: dict[str, str] = {}
        self._by_node = {each.node.name: each for each in a.instructions if each.entry.proto.name}
        for instruction in b.instructions[: b.ran]:
            for slot, name in enumerate(instruction.entry.writes):
                if name in b.samples and (match := self._match(instruction, slot, name)) is not None:
                    self.matches[name] = match
                    self._taken.add(a.root(match.name))
        if not self._outputs and self.matches.keys() <= b.inputs.keys():
            raise TensorstepError(f"{a.model.path.name} and {b.model.path.name} have no tensor in common.")

    def is_taken(self, ours: str) -> bool:
        return self._a.root(ours) in self._taken

    def _match(self, op: Instruction, slot: int, name: str) -> Match | None:
        a, b = self._a, self._b
        if (output := self._outputs.get(name)) in a.samples and (
            output == name or a.samples[output].shape == b.samples[name].shape
        ):
            return Match(output, "name" if output == name else "structure")
        if name in self._promised:
            return Match(self._promised[name], "structure")
        if name not in b.live:
            # A weight's conversions count as the weight, so the op that uses it answers for it.
            is_twin = name in a.samples and name not in a.live and a.maker[name].node.op == op.node.op
            return Match(name, "name") if is_twin and b.converted(op) is None else None
        built_alike = sorted(self._built_alike(op, slot, name), key=lambda each: self._merit(op, name, each))
        if b.converted(op) is not None and not (built_alike and self._named_alike(op, name, built_alike[0])):
            if (converted := self._converted(op, name)) is not None:
                return converted
            built_alike = []
        frontier, precision = b.behind(op, self.matches.__contains__)
        found = [Match(each, "name" if each == name else "structure") for each in built_alike[:1]]
        if found and self._distance(name, found[0].name) == 0:
            return found[0]
        if found and (later := self._unfolded(name, found[0].name)):
            self._promised[later] = found[0].name
            return None
        found += [Match(later, "structure") for each in built_alike[:1] for later in a.followers(each)]
        found += (Match(each, "name") for each in self._namesakes(op, slot, name, frontier))
        found += (Match(each, "values") for each in self._equals(name, frontier, precision))
        if not found:
            return None
        # An op that others were folded into is built like the first of them, but gives the last one's values.
        nearest = min(found, key=lambda each: self._distance(name, each.name))
        if self._distance(name, nearest.name) < min(self._distance(name, found[0].name) / 4, _ALIKE):
            return nearest
        if not all(each.node.op == "QuantizeLinear" for each in b.readers.get(name, ())):
            return min(found, key=lambda each: _used_as(b, name) != _used_as(a, each.name))
        return found[0]

    def _unfolded(self, name: str, ours: str) -> str | None:
        """The later tensor of B that answers to `ours`, if it is A that has folded the ops up to there."""
        used_as, apart = _used_as(self._a, ours), self._distance(name, ours)
        for later in self._b.followers(name) if used_as != _used_as(self._b, name) else ():
            is_norm = self._b.maker[later].node.op == "BatchNormalization" and used_as == _used_as(
                self._b, later
            )
            if self._b.converted(self._b.maker[later]) is None and (
                is_norm or self._distance(later, ours) < min(apart / 4, _ALIKE)
            ):
                return later
        return None

    def _converted(self, op: Instruction, name: str) -> Match | None:
        a, source = self._a, self.matches.get(op.entry.reads[0])
        if source is None or (not self._b.samples[name].is_real and a.samples[source.name].is_real):
            return None
        ours = source.name
        # Quantizers drop a Relu or a Clip, and let the range of the integers do its work.
        users = a.readers.get(ours, [])
        clamped = len(users) == 1 and users[0].node.op in _CLAMPS and users[0].entry.writes[0] in a.samples
        if clamped and "uantize" in op.node.op and users[0].node.op not in _used_as(self._b, name):
            ours = users[0].entry.writes[0]
        return Match(ours, "conversion")

    def _built_alike(self, op: Instruction, slot: int, name: str) -> Iterator[str]:
        """The results of A's ops of this type that read the same tensors."""
        a, b = self._a, self._b
        ports = _main_ports(b, op)
        wanted = [self.matches.get(op.entry.reads[port]) for port in ports]
        if not ports or None in wanted:
            return
        roots = [a.root(each.name) for each in wanted if each]
        for other in a.users(roots[0]):
            ours = [*other.entry.writes, ""][min(slot, len(other.entry.writes))]
            if other.node.op != op.node.op or ours not in a.samples:
                continue
            other_ports = _main_ports(a, other)
            read = [a.root(other.entry.reads[port]) for port in other_ports]
            if (other_ports, read) == (ports, roots) or (
                op.node.op in _COMMUTES and sorted(read) == sorted(roots)
            ):
                same_shape = a.samples[ours].shape == b.samples[name].shape
                if same_shape or (ours == name and other.node.name == op.node.name):
                    yield ours

    def _named_alike(self, op: Instruction, name: str, ours: str) -> bool:
        return ours == name or self._a.maker[ours].node.name == op.node.name

    def _merit(self, op: Instruction, name: str, ours: str) -> tuple[bool, bool, bool, float]:
        """Lower is better: siblings, such as an attention's three projections, are built alike."""
        weights = {each for each in op.entry.reads if each and each not in self._b.live}
        distance = self._distance(name, ours)
        is_same_op = ours == name and self._a.maker[ours].node.name == op.node.name and not name.isdecimal()
        has_same_weights = not weights.isdisjoint(self._a.maker[ours].entry.reads)
        return (
            not is_same_op,
            distance > _ALIKE,
            not (has_same_weights or distance < _SAME),
            distance + (ours in self._taken) * _SAME,
        )

    def _namesakes(self, op: Instruction, slot: int, name: str, frontier: set[str]) -> Iterator[str]:
        a, other, theirs = self._a, self._by_node.get(op.node.name), self._b.samples[name]
        names = [name, name.removesuffix("_quantized"), name.removeprefix(_WIDENED)]
        if other is not None and other.node.op == op.node.op:
            names += other.entry.writes[slot : slot + 1]
        roots = {a.root(self.matches[each].name) for each in frontier}
        for ours in dict.fromkeys(names):
            own = a.samples.get(ours)
            if (
                ours in a.maker
                and own is not None
                and (own.shape, own.is_real) == (theirs.shape, theirs.is_real)
            ):
                is_same_op = a.maker[ours] is other and other.node.op == op.node.op and ours == name
                near = {a.root(each) for each in a.behind(a.maker[ours], self.is_taken)[0]}
                related = a.root(ours) not in self._taken and (is_same_op or not roots.isdisjoint(near))
                if related or self._distance(name, ours) < _SAME:
                    yield ours

    def _equals(self, name: str, frontier: set[str], precision: Precision) -> list[str]:
        """The nearest tensor downstream in A whose values are the same, but for the error that came in."""
        a, sample = self._a, self._b.samples[name]
        if not sample.is_real or len(np.unique(sample.values)) < min(max(sample.values.size // 2, 2), 8):
            return []
        inherited = max((self._distance(each, self.matches[each].name) for each in frontier), default=0.0)
        noise = _ALIKE if precision is Precision.QUANTIZED else Tolerance(precision).relative / 3
        limit = min(4 * inherited + noise, _ALIKE + min(inherited, _ALIKE))
        reached = [a.root(self.matches[each].name) for each in sorted(frontier)]
        for ours in reached:
            for reader in a.readers.get(ours, ()) if len(reached) < _SEARCHED else ():
                reached += (each for each in reader.entry.writes if each in a.samples and each not in reached)
        fresh = [each for each in reached if a.root(each) not in self._taken]
        best = min(fresh, key=lambda ours: self._distance(name, ours), default=None)
        return [best] if best is not None and self._distance(name, best) <= limit else []

    def _distance(self, name: str, ours: str) -> float:
        theirs, own = self._b.samples[name], self._a.samples[ours]
        if theirs.shape != own.shape or theirs.values.shape != own.values.shape:
            return math.inf
        if np.array_equal(theirs.values, own.values, equal_nan=True):
            return 0.0
        with np.errstate(all="ignore"):
            distance = float(np.linalg.norm(theirs.values - own.values) / np.linalg.norm(own.values))
        return distance if math.isfinite(distance) else 1e9


def _main_ports(side: ModelRun, op: Instruction) -> list[int]:
    """Those of its data. Exporters compute shapes and indices in many ways, so they count only if there is no other."""
    live = [port for port, name in enumerate(op.entry.reads) if name in side.live and name in side.samples]
    return [port for port in live if side.samples[op.entry.reads[port]].is_real] or live


def _used_as(side: ModelRun, name: str) -> Counter[str]:
    return Counter(each.node.op for each in side.users(name) if side.converted(each) is None)
