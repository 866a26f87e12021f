"""Run A, B, and a shadow of B that is put back on A's values at every paired tensor.

What the shadow has lost since the last pairs is the error that B's ops make themselves. Each value is let go
after its last use, so this needs the memory of the runs and not that of all their tensors.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.compare.overflows import Overflows
from tensorstep.targets.onnx.compare.pairing import Match
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.watch.mismatch import Mismatch, Precision, Tolerance, mismatch
from tensorstep.wire.comparison import Pair

_MOST_SUSPECTS = 32


class _Stretch(NamedTuple):
    """What a tensor of the shadow has been through since the last pairs."""

    ops: tuple[Instruction, ...] = ()
    precision: Precision = Precision.EXACT
    spoiled: bool = False
    """A's values did not fit B's type, so what follows would be blamed for that."""


class Lockstep:
    def __init__(self, a: ModelRun, b: ModelRun, matches: dict[str, Match], tolerance: Tolerance) -> None:
        self._a, self._b, self._matches, self.tolerance = a, b, matches, tolerance
        self._alive, self._ahead = a.start(), iter(a.instructions)
        self._awaited = Counter(each.name for each in matches.values())
        self._paired = set(self._awaited)
        self._held = {name: value for name, value in self._alive.items() if name in self._awaited}
        self.coarsest = Precision.EXACT
        self.pairs: list[Pair] = []
        self.overflows = Overflows(self.pairs)
        self.suspects: dict[int, tuple[Instruction, ...]] = {}
        """For each pair, the ops of B since the pairs before it."""

    def run(self) -> Iterator[None]:
        b = self._b
        real, shadow = b.start(), b.start()
        stretches: dict[str, _Stretch] = {}
        for name in filter(self._matches.__contains__, b.inputs):
            self._expected(name)
        for op in b.instructions[: b.ran]:
            reads, writes = op.entry.reads, op.entry.writes
            inputs, shadow_inputs = [real[name] for name in reads], [shadow[name] for name in reads]
            made = b.apply(op, inputs)
            stretch = self._stretch(op, [stretches[name] for name in reads if name in stretches])
            try:
                same = all(map(operator.is_, inputs, shadow_inputs))
                shadow_made = made if same else b.apply(op, shadow_inputs)
            except TensorstepError:
                shadow_made, stretch = made, stretch._replace(spoiled=True)
            for name, value, shadow_value in zip(writes, made, shadow_made):
                real[name], shadow[name], stretches[name] = value, shadow_value, stretch
                expected = self._expected(name) if name in self._matches else None
                if expected is not None:
                    shadow[name], stretches[name] = self._measure(
                        op, name, value, expected, shadow_value, shadow_inputs, stretch
                    )
                self.overflows.follow(reads, name, value, expected)
            for name in op.frees:
                del real[name], shadow[name]
                stretches.pop(name, None)
            yield

    def _stretch(self, op: Instruction, before: list[_Stretch]) -> _Stretch:
        ops = dict.fromkeys(each for stretch in before for each in stretch.ops)
        precision = max([self._b.precision(op), *(each.precision for each in before)])
        return _Stretch((*ops, op)[-_MOST_SUSPECTS:], precision, any(each.spoiled for each in before))

    def _measure(
        self,
        op: Instruction,
        name: str,
        value: Any,
        expected: np.ndarray,
        shadow_value: Any,
        shadow_inputs: Sequence[Any],
        stretch: _Stretch,
    ) -> tuple[Any, _Stretch]:
        """Returns what the shadow goes on with."""
        a, b, match = self._a, self._b, self._matches[name]
        precision = max(
            stretch.precision,
            a.behind(a.maker[match.name], self._paired.__contains__)[1]
            if match.name in a.maker
            else Precision.EXACT,
        )
        if not b.samples[name].is_real:
            precision = Precision.EXACT
        self.coarsest = max(self.coarsest, precision)
        tolerance = self.tolerance._replace(precision=precision)
        loose = tolerance._replace(precision=self.coarsest if precision else precision)
        total = mismatch(b.real(name, value), expected, loose)
        source = self._matches.get(b.converted(op) or "")
        own: Mismatch | None
        if source is not None and a.root(source.name) == a.root(match.name):
            # The conversion before this one has answered for what it rounded away.
            given = b.real(op.entry.reads[0], shadow_inputs[0])
            own = mismatch(b.real(name, shadow_value), given, tolerance)
            if source.name != match.name:  # A converts it too, and what A loses as well is no error
                against_a = mismatch(b.real(name, shadow_value), expected, tolerance)
                own = min(own, against_a, key=lambda each: each.size)
        elif shadow_value is value and tolerance == loose:
            own = total
        else:
            own = mismatch(b.real(name, shadow_value), expected, tolerance)
        if stretch.spoiled and own.beyond:
            own = None
        self.suspects[len(self.pairs)] = stretch.ops
        self.pairs.append(
            Pair(a.place[match.name], b.place[name], name, match.how, total, own, is_output=name in b.outputs)
        )
        if not total.max_abs and value.dtype == expected.dtype:
            return value, _Stretch()
        fitted = b.like(shadow_value, name, expected)
        spoiled = (own is None or own.beyond) and mismatch(b.real(name, fitted), expected, tolerance).beyond
        return fitted, _Stretch(spoiled=spoiled)

    def _expected(self, theirs: str) -> np.ndarray:
        """A's value for a tensor of B. A runs only as far as it must."""
        name, alive = self._matches[theirs].name, self._alive
        while name not in self._held:
            op = next(self._ahead)
            made = dict(zip(op.entry.writes, self._a.apply(op, [alive[each] for each in op.entry.reads])))
            alive.update(made)
            self._held.update((each, value) for each, value in made.items() if each in self._awaited)
            for each in op.frees:
                del alive[each]
        self._awaited[name] -= 1
        return self._a.real(name, self._held[name] if self._awaited[name] else self._held.pop(name))
