"""Predict a group's time, unfused and fused, with gradient-boosted trees.

A saving is a small difference of two noisy times, so it has trees of its own. All trees learn a factor on a plain
estimate, which carries them to sizes that they have not seen.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tensorstep.analysis.fusion.calibration import Sample
from tensorstep.analysis.fusion.features import Describer, GroupFeatures
from tensorstep.errors import TensorstepError
from tensorstep.graph.subgraph import Subgraph

Predictor = Callable[[Sequence[GroupFeatures]], Iterable[float]]
"""The microseconds that each group takes as one kernel."""

_LEAST_SAMPLES = 2
_LEAST_SHARE = 0.05
_SHARE_WITHIN_NOISE = 0.25
_MOST_SAVED = 0.9


class _Trees:
    def __init__(
        self, samples: Sequence[Sample], targets: Sequence[float], weights: Sequence[float] | None = None
    ) -> None:
        from sklearn.ensemble import GradientBoostingRegressor

        self._known: dict[GroupFeatures, float] = {}
        self._model = None
        if len(samples) >= _LEAST_SAMPLES:
            self._model = GradientBoostingRegressor(
                n_estimators=120, max_depth=4, min_samples_leaf=2, max_features=0.3, random_state=0
            ).fit([each.features.vector() for each in samples], targets, weights)

    def predict(self, groups: Sequence[GroupFeatures]) -> list[float]:
        if new := [each for each in dict.fromkeys(groups) if each not in self._known]:
            rows = np.array([each.vector() for each in new], np.float32)
            self._known.update(
                zip(new, self._model.predict(rows).tolist() if self._model else [0.0] * len(new))
            )
        return [self._known[each] for each in groups]


class CostModel:
    """Of ONNX Runtime on this machine."""

    def __init__(self, samples: Sequence[Sample], describer: Describer) -> None:
        self._describer, self._survey = describer, describer.survey
        self._time = _Trees(
            samples, [math.log(each.timing.unfused / each.features.plain_estimate) for each in samples]
        )
        steady = [each for each in samples if each.is_steady]
        rewrites = [each for each in steady if each.is_rewrite]
        others = [each for each in steady if not each.is_rewrite and len(each.features.op_types) > 1]
        self._rewrite = _Trees(
            rewrites, [math.log(max(_share(each), _LEAST_SHARE)) for each in rewrites], _weights(rewrites)
        )
        self._other = _Trees(
            others,
            [0.0 if each.timing.is_noise else float(np.clip(_share(each), -2, 2)) for each in others],
            _weights(others),
        )
        fitting = [each for each in self._survey.rewritten if not describer.misfit(each)]
        features = list(map(describer.features, fitting))
        self._saved = {
            group: min(each.light_estimate * math.exp(factor), _MOST_SAVED * time)
            for group, each, factor, time in zip(
                fitting, features, self._rewrite.predict(features), self.unfused(fitting)
            )
        }

    def unfused(self, groups: Sequence[Subgraph]) -> list[float]:
        features = list(map(self._describer.features, groups))
        return [
            each.plain_estimate * math.exp(factor)
            for each, factor in zip(features, self._time.predict(features))
        ]

    def savings(self, groups: Sequence[Subgraph]) -> list[float]:
        """A group saves what the rewritten sets in it save. One that holds none is judged by itself."""
        found = {
            group: sum(self._saved.get(each, 0.0) for each in self._survey.wholly_rewritten(group))
            for group in groups
        }
        others = [group for group, saved in found.items() if not saved and len(group) > 1]
        features = list(map(self._describer.features, others))
        for group, each, share in zip(others, features, self._other.predict(features)):
            if share > _SHARE_WITHIN_NOISE:
                # A part of a rewritten set is worth less than its share of the whole.
                parts = [
                    self._saved[whole] * sum(op in group for op in whole.ops) / len(whole)
                    for whole in self._survey.touched(group)
                    if whole in self._saved
                ]
                found[group] = min(
                    share * each.light_estimate, _MOST_SAVED * sum(parts) if parts else math.inf
                )
        return [found[group] for group in groups]


def _share(sample: Sample) -> float:
    return sample.timing.gain / sample.features.light_estimate if sample.timing.rewritten else 0.0


def _weights(samples: Sequence[Sample]) -> list[float]:
    return [
        1 / (1 + (each.timing.rewritten * each.timing.spread / each.features.light_estimate) ** 2)
        for each in samples
    ]


class OwnModel:
    """A user's predictor, as a cost model."""

    def __init__(self, predictor: Predictor, describer: Describer) -> None:
        self._predictor, self._describer = predictor, describer
        self._known: dict[GroupFeatures, float] = {}
        self._alone: dict[int, float] = {}

    def unfused(self, groups: Sequence[Subgraph]) -> list[float]:
        new = list({op for group in groups for op in group.ops}.difference(self._alone))
        self._alone.update(zip(new, self._times([self._describer.survey.graph.subgraph([op]) for op in new])))
        return [sum(self._alone[op] for op in group.ops) for group in groups]

    def savings(self, groups: Sequence[Subgraph]) -> list[float]:
        return [apart - fused for apart, fused in zip(self.unfused(groups), self._times(groups))]

    def _times(self, groups: Sequence[Subgraph]) -> list[float]:
        features = list(map(self._describer.features, groups))
        if new := [each for each in dict.fromkeys(features) if each not in self._known]:
            times = [float(each) for each in self._predictor(new)]
            if len(times) != len(new) or not all(map(math.isfinite, times)):
                raise TensorstepError(
                    f"The predictor must give one finite time for each of the {len(new):,} groups."
                )
            self._known.update(zip(new, times))
        return [self._known[each] for each in features]
