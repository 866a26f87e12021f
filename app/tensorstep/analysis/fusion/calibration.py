"""The timed groups that the cost model learns from: which to time, and their cache, which is plain JSON."""

from __future__ import annotations

import hashlib
import json
import random
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import convert

from tensorstep.analysis.fusion.features import MAX_OPS, VECTOR_LENGTH, Describer, GroupFeatures
from tensorstep.analysis.fusion.search import chain_order
from tensorstep.errors import TensorstepError
from tensorstep.graph.subgraph import Subgraph
from tensorstep.system.files import replacing
from tensorstep.system.paths import own_folder
from tensorstep.wire.timing import Timing

_FORMAT = 1
_MOST_SAMPLES = 4000
_MOST_CANDIDATES = 1500
_MOST_SPREAD = 0.5
_SLOWEST_MICROSECONDS = 50_000


class Sample(NamedTuple):
    features: GroupFeatures
    timing: Timing
    is_rewrite: bool
    """Whether the runtime rewrites just these ops in their model."""

    @property
    def is_steady(self) -> bool:
        """Other work on the machine can leave a gain that means nothing, and the cache would keep it."""
        return self.timing.spread <= _MOST_SPREAD * max(abs(self.timing.gain), self.features.light_estimate)


@dataclass
class Calibration:
    path: Path
    samples: dict[GroupFeatures, Sample] = field(default_factory=dict)
    op_types: set[str] = field(default_factory=set)
    """Those of all the models that it was made on."""

    @classmethod
    def load(cls, machine: str) -> Calibration:
        """A damaged cache counts as none."""
        path = (
            own_folder("cache") / f"fusion-{_FORMAT}-{hashlib.sha256(machine.encode()).hexdigest()[:12]}.json"
        )
        with suppress(OSError, ValueError, TypeError, KeyError, RecursionError, ArithmeticError):
            data = json.loads(path.read_bytes())
            samples = [_sample(*each) for each in data["samples"]]
            return cls(path, {each.features: each for each in samples}, convert(data["op_types"], set[str]))
        return cls(path)

    def add(self, samples: list[Sample], op_types: set[str]) -> str:
        """Returns why it could not be saved, or ""."""
        for each in samples:
            self.samples.pop(each.features, None)
            self.samples[each.features] = each
        self.samples = dict(list(self.samples.items())[-_MOST_SAMPLES:])
        self.op_types |= op_types
        rows = [(astuple(each.features), *each[1:]) for each in self.samples.values()]
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self.path) as file:
                file.write(json.dumps({"op_types": sorted(self.op_types), "samples": rows}).encode())
        except (OSError, TensorstepError):
            return f"The calibration could not be saved in {self.path.parent}, so it will be made again."
        return ""


def _sample(fields: list[Any], timing: list[Any], is_rewrite: bool) -> Sample:
    features = convert(dict(zip(GroupFeatures.__dataclass_fields__, fields)), GroupFeatures)
    found, vector = convert(timing, Timing), features.vector()
    if not (
        len(vector) == VECTOR_LENGTH
        and all(0 <= each < 2**63 for each in vector)
        and all(abs(each) < 2**63 for each in found)
        and found.unfused > 0
        and features.light_estimate > 0
    ):
        raise ValueError
    return Sample(features, found, convert(is_rewrite, bool))


def groups_to_time(describer: Describer, known: Calibration | None = None) -> list[Subgraph]:
    """Unlike each other: by turns a rewritten set, a single op and a run of ops. What is `known` comes last."""
    survey, chance = describer.survey, random.Random(0)
    order = [op for op in chain_order(survey.graph) if not survey.objection(op)]
    starts = chance.sample(range(len(order)), min(len(order), _MOST_CANDIDATES))
    runs = [order[start : start + chance.choice((2, 2, 3, 4, 6, MAX_OPS // 2))] for start in starts * 2]
    kinds = [
        chance.sample(survey.rewritten, len(survey.rewritten)),
        [survey.graph.subgraph([order[start]]) for start in starts],
        [survey.graph.subgraph(ops) for ops in runs],
    ]
    turns: dict[GroupFeatures, tuple[bool, float, Subgraph]] = {}
    for groups in kinds:
        seen_types: dict[tuple[str, ...], int] = {}
        for group in groups:
            if group.is_valid and not describer.misfit(group):
                features = describer.features(group)
                if features not in turns and features.plain_estimate < _SLOWEST_MICROSECONDS:
                    # One of each kind of group before a second size of any.
                    repeat = seen_types[features.op_types] = seen_types.get(features.op_types, 0) + 1
                    turn = repeat * (1 if groups is not kinds[2] else 1 + len(seen_types) / 8)
                    turns[features] = known is not None and features in known.samples, turn, group
    return [group for _, _, group in sorted(turns.values(), key=lambda each: each[:2])]
