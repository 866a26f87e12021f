"""The statistics of tensors on the CPU, which are read straight from their memory where that is safe."""

import pytest
import torch

from tensorstep.targets.pytorch.tensors import TorchAdapter

VIEWS = {
    "whole": lambda tensor: tensor,
    "offset": lambda tensor: tensor[2:5],
    "gaps": lambda tensor: tensor[:, ::3],
    "one value": lambda tensor: tensor[3, 4],
    "broadcast": lambda tensor: tensor[:1].expand(5, -1),
    "lazily negated": torch._neg_view,
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_measured_by_its_own_values(view):
    tensor = VIEWS[view](torch.arange(-70.0, 140.0).reshape(7, 30))
    values = tensor.resolve_neg().flatten().tolist()
    count = len(values)
    expected = (count, min(values), max(values), sum(values) / count, sum(map(abs, values)) / count)
    found = TorchAdapter().stats(tensor)
    assert found[:5] == pytest.approx(expected)
    assert (found.zeros, found.negatives) == (values.count(0), sum(each < 0 for each in values))


@pytest.mark.parametrize("bytes_left", [0, 8])
def test_memory_that_was_taken_away_is_not_read(bytes_left):
    tensor = torch.ones(1 << 22)
    tensor.untyped_storage().resize_(bytes_left)
    found = TorchAdapter().stats(tensor)
    assert found.size == 1 << 22 and found.mean != found.mean
