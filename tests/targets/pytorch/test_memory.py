"""What is kept of large tensors, and what that costs."""

import subprocess
import sys

import numpy as np
import pytest

from support import find_node, run
from tensorstep.graph.model import Port
from tensorstep.session.recheck import recheck
from tensorstep.session.session import Session
from tensorstep.watch.stats import PREVIOUS_NOT_KEPT
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Launch

pytest.importorskip("torch")

HALVING = """\
import torch

model = torch.nn.Sequential(torch.nn.Linear(8, 8, bias=False), torch.nn.Linear(8, 200_000, bias=False))
optimizer = torch.optim.SGD(model.parameters(), lr=0.5, weight_decay=1)
for step in range(3):
    optimizer.zero_grad()
    (model(torch.ones(1, 8)).sum() * 0).backward()
    optimizer.step()
"""
CHANGE = "weight_change_too_large:abs_mean_update_ratio_gt=0.4"

BROADCAST = """\
import resource, torch

layer = torch.nn.Linear(2, 2)
layer(torch.ones(2))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
mask = torch.full((1024, 1024), -torch.inf, dtype=torch.bfloat16).triu(1).expand(32, 32, 1024, 1024)
layer(torch.ones(2))
open("grown", "w").write(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before))
"""

ADAPTER = """\
import numpy as np, torch
from tensorstep.targets.pytorch.tensors import TorchAdapter

adapter = TorchAdapter()
for dtype in torch.bfloat16, torch.float32:
    whole = torch.randn(3, 1100, 1000).to(dtype)
    whole[1, 5, :7], whole[2, 9] = 0, -torch.inf
    for tensor in whole, whole.mT, whole[:, :, ::2], whole[2:].expand(2, -1, -1):
        values, found = tensor.double().numpy(), adapter.stats(adapter.snapshot(tensor))
        finite = values[np.isfinite(values)]
        counts = values.size, (finite == 0).sum(), (finite < 0).sum(), values.size - finite.size
        assert (found.size, found.zeros, found.negatives, found.neginf) == counts
        expected = finite.min(), finite.max(), finite.mean(), abs(finite).mean()
        np.testing.assert_allclose((found.min, found.max, found.mean, found.abs_mean), expected, atol=1e-5)
        assert adapter.count_in_range(tensor, 0, 1) == ((values >= 0) & (values <= 1)).sum()
        assert np.array_equal(adapter.array(tensor), values)
    assert abs(adapter.change(whole[:2] * 2, whole[:2]).update_ratio - 1) < 1e-5
"""


def ratios(session, name):
    return session.recording.history(Port(find_node(session.program, name).id))["update_ratio"][1:]


@pytest.mark.parametrize(("budget", "watched"), [(64, False), (1, False), (1, True)])
def test_the_previous_weights_are_kept_if_they_fit_or_are_watched(tmp_path, budget, watched):
    (script := tmp_path / "halving.py").write_text(HALVING)
    launch, watchpoint = Launch(str(script), budget=budget << 20), Watchpoint.parse(CHANGE)
    with Session(launch, watchpoints=[watchpoint] * watched) as session:
        run(session, keep_going=True)
        kept = watched or budget == 64
        np.testing.assert_allclose(ratios(session, "0.weight"), [0.5] * 3, rtol=1e-4)
        np.testing.assert_allclose(ratios(session, "1.weight"), [0.5 if kept else np.nan] * 3, rtol=1e-4)
        if not watched:
            session.watch(watchpoint)
        recheck(session)
        hits = session.recording.hits(node=find_node(session.program, "1.weight").id)
        assert [hit.error for hit in hits] == [0 if kept else PREVIOUS_NOT_KEPT] * 3


def test_a_value_that_is_sent_in_pieces_is_saved_whole(tmp_path):
    (script := tmp_path / "counting.py").write_text("import torch\ntorch.arange(3_000_000).view(3, -1).mT\n")
    with Session(Launch(str(script))) as session:
        run(session)
        session.keep_recent_values()
        place = session.recording.reading(Port(session.program.nodes[-1].id), 0).place
        assert np.array_equal(session.recording.value(place), np.arange(3_000_000).reshape(3, -1).T)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in Linux's unit")
def test_a_broadcast_view_costs_what_its_memory_costs(tmp_path):
    (script := tmp_path / "broadcast.py").write_text(BROADCAST)
    with Session(Launch(str(script), folder=str(tmp_path))) as session:
        run(session)
        stats = session.recording.reading(Port(find_node(session.program, "data/expand").id), 1).stats
    assert (stats.size, stats.neginf) == (1 << 30, 1024 * (1024 * 1023 // 2))
    assert int((tmp_path / "grown").read_text()) < 100 << 10


def test_large_tensors_are_measured_in_pieces_as_they_would_be_whole():
    subprocess.run([sys.executable, "-c", ADAPTER], check=True)
