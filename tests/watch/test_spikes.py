"""Which values of a loss are spikes."""

import math

import numpy as np
import pytest

from support import report
from tensorstep.watch.spikes import RecentLosses

STEPS = np.arange(3000)
HEALTHY = {
    "falling": lambda random: 100 * 0.98**STEPS + 1 + random.normal(0, 0.05, len(STEPS)),
    "negative": lambda random: -5 - np.log1p(STEPS) + random.normal(0, 0.2, len(STEPS)),
    "small batches": lambda random: random.exponential(0.3, len(STEPS)),
    "swinging": lambda random: 0.7 + 0.3 * np.sin(STEPS / 9) + random.normal(0, 0.02, len(STEPS)),
    "reaching zero": lambda random: np.maximum(1 - STEPS / 50, 0) + 1e-4 * (random.random(len(STEPS)) < 0.01),
}


def spikes_in(losses):
    recent = RecentLosses(5)
    return [step for step, loss in enumerate(losses) if recent.add(float(loss))]


@pytest.mark.parametrize("kind", HEALTHY)
def test_only_the_planted_spikes_are_found(kind):
    losses = HEALTHY[kind](np.random.default_rng(0))
    assert spikes_in(losses) == []
    losses[[5, 700, 710]] += 30
    losses[[900, 901]] = math.nan, math.inf
    assert spikes_in(losses) == [700, 710]


def test_a_loss_that_stays_high_is_one_spike():
    assert spikes_in([1.0] * 50 + [9.0] * 50) == [50]


def test_the_mock_device_is_quiet_until_the_threshold_is_low():
    assert report("check", "demo", "--steps", 60, "--watch", "loss_spike")[0] == 0
    code, found = report("check", "demo", "--steps", 200, "--watch", "loss_spike:noise_ratio_gt=0.2")
    (hit,) = found["hits"]
    assert code == 1
    assert hit["spike"]["loss"] > hit["spike"]["usual"]
    assert sum(each["share"] for each in hit["spike"]["samples"]) > 0.5
