"""The statistics that are made on a device, against NumPy's on the host."""

import numpy as np
import pytest
import torch

from tensorstep.targets.pytorch import device_stats
from tensorstep.watch import stats

VALUES = np.random.default_rng(0).normal(size=(7, 30)).round(1)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(device_stats, "_PIECE", 16)


def on_host(tensor):
    return (tensor.abs() if tensor.is_complex() else tensor).double().numpy()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64])
def test_finite_values(dtype):
    tensor = torch.tensor(VALUES * 5).to(dtype).T
    expected = pytest.approx(stats.array_stats(on_host(tensor)), rel=1e-4, nan_ok=True)
    assert device_stats.measure(tensor) == expected
    assert device_stats.from_summary(tensor.numel(), device_stats.summary(tensor).tolist()) == expected
    assert device_stats.count_in_range(tensor, 0, 1) == stats.count_in_range(on_host(tensor), 0, 1)


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("filling", [np.nan, np.inf, -np.inf, -3e38])
def test_extreme_values(filling, rows):
    tensor = torch.tensor(VALUES).float()
    tensor[:rows] = filling
    assert device_stats.from_summary(tensor.numel(), device_stats.summary(tensor).tolist()) is None
    assert device_stats.measure(tensor) == pytest.approx(
        stats.array_stats(on_host(tensor)), rel=1e-4, nan_ok=True
    )


@pytest.mark.parametrize("before", [VALUES, VALUES + 9, VALUES * 1.01, VALUES + np.inf])
def test_the_change_since_the_step_before(before):
    found = device_stats.change(torch.tensor(VALUES), torch.tensor(before))
    assert found == pytest.approx(stats.array_change(VALUES, before), nan_ok=True)
