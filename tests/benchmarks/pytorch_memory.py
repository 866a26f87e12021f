"""Peak memory of `check --record` on scripts with large tensors, against the plain script."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from common import report

MB, BUDGET, SLACK = 1e6, 128 << 20, 200e6
WEIGHTS = 16 * 2560 * 2561 * 4
PRELUDE = "import torch\nfrom torch import nn\ntorch.set_num_threads(1)\n"
ACTIVATIONS = """
model = nn.Sequential(nn.LayerNorm(64), nn.Tanh(), nn.ReLU()).to(torch.{0})
batch = torch.ones({1}, 64, dtype=torch.{0})
for _ in range(2):
    model(batch).sum().backward()
"""
LAYERS = """
model = nn.Sequential(*[nn.Linear(2560, 2560) for _ in range({0})])
with torch.no_grad():
    for _ in range(3):
        model(torch.ones(1, 2560))
"""
BROADCAST = """
mask = torch.full((1024, 1024), -torch.inf, dtype=torch.bfloat16).triu(1).expand(32, 32, 1024, 1024)
allowed = torch.ones(1024, 1024, dtype=torch.bool).tril().expand(32, 32, 1024, 1024)
nn.Linear(2, 2)(torch.ones(2))
"""
ATTENTION = """
layers, values = nn.ModuleList(nn.Linear(8, 8) for _ in range(12)), torch.randn(16, 1024, 8)
mask = torch.full((1024, 1024), -torch.inf).triu(1)
with torch.no_grad():
    for layer in layers:
        queries = layer(values)
        values = (queries @ queries.mT + mask).softmax(-1) @ values
"""
# A name, the script, the watchpoint, and the bytes of weights that the watchpoint may copy.
CASES = [
    ("128 MiB activations", ACTIVATIONS.format("float32", 1 << 19), None, 0),
    ("64 MiB bfloat16 activations", ACTIVATIONS.format("bfloat16", 1 << 19), None, 0),
    ("60 MiB activations, which are kept", ACTIVATIONS.format("float32", 60 << 12), None, 0),
    ("100 MiB of weights", LAYERS.format(4), None, 0),
    ("400 MiB of weights", LAYERS.format(16), None, 0),
    (
        "the same, watched for change",
        LAYERS.format(16),
        "weight_change_too_large:abs_mean_update_ratio_gt=1",
        WEIGHTS,
    ),
    ("masks broadcast to 2³⁰ values", BROADCAST, None, 0),
    ("64 MiB masked attention scores", ATTENTION, None, 0),
]


def peak(*command):
    """The most memory that the command's processes held at one time, sampled every five milliseconds."""
    most = 0
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL) as child:
        family, listed = [psutil.Process(child.pid)], 0.0
        while child.poll() is None:
            with suppress(psutil.Error):
                if time.monotonic() > listed + 0.2:
                    family, listed = [family[0], *family[0].children(recursive=True)], time.monotonic()
                most = max(most, sum(each.memory_info().rss for each in family))
            time.sleep(0.005)
    assert child.returncode == 0, command
    return most


def main():
    met = True
    with tempfile.TemporaryDirectory() as folder:
        script, recording = Path(folder, "script.py"), Path(folder, "run.tstep")
        for name, text, watchpoint, copied in CASES:
            script.write_text(PRELUDE + text)
            watching = ["--watch", watchpoint] if watchpoint else []
            plain = peak(script)
            recorded = peak("-m", "tensorstep", "check", script, "--record", recording, *watching)
            met &= report(name, recorded / MB, plain / MB, "MB", (plain + BUDGET + SLACK + copied) / plain)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
