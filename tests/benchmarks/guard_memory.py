"""The script's memory under `check --guard`: its peak against the plain script's, and its growth over 100,000 steps."""

import subprocess
import sys

from common import report

STEPS = {"long": 100_000, "large": 5}


def train(name):
    import resource

    import psutil
    import torch

    torch.set_num_threads(1)
    width, rows = (8, 4) if name == "long" else (2048, 2048)
    model = torch.nn.Sequential(
        torch.nn.Linear(width, width), torch.nn.BatchNorm1d(width), torch.nn.Linear(width, 4 * width)
    )
    optimizer, early = torch.optim.SGD(model.parameters(), 1e-3), 0
    for step in range(STEPS[name]):
        optimizer.zero_grad()
        model(torch.randn(rows, width)).square().mean().backward()
        optimizer.step()
        early = psutil.Process().memory_info().rss if step == STEPS[name] // 10 else early
    print(
        "MB",
        early / 1e6,
        psutil.Process().memory_info().rss / 1e6,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    )


def measure(name, guarded):
    """The process's size early and late, and its peak."""
    through = ["-m", "tensorstep", "check", "--guard", __file__, "--"] if guarded else [__file__]
    said = subprocess.run([sys.executable, *through, name], capture_output=True, text=True, check=True).stdout
    return [*map(float, said.partition("MB")[2].split()[:3])]


if __name__ == "__main__":
    if sys.argv[1:]:
        train(sys.argv[1])
    else:
        plain = measure("large", guarded=False)[2]
        report(
            "peak, 64 MiB outputs and 80 MiB of weights",
            measure("large", guarded=True)[2],
            plain,
            "MB",
            1.05 + 100 / plain,
        )
        early, late, _ = measure("long", guarded=True)
        report("at step 100,000 / at step 10,000", late, early, "MB", 1.02)
