"""Comparing two recordings of 10,000 steps × 1,000 tensors, against reading all their rows once.

The files take 2.6 GB in the temporary folder. Usage: python tests/benchmarks/compare_recordings.py
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import report
from long_recordings import write

MEASURE = """
import json, resource, sys, time
from pathlib import Path
from tensorstep.analysis.compare.comparer import Comparer, Request
from tensorstep.recording.recording import Recording
from tensorstep.wire.launch import Launch
began = time.perf_counter()
with Comparer(Request(Launch(sys.argv[1]), sys.argv[2])) as comparer:
    cause = comparer.run().to_json()["cause"]
compared, memory = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
for path in sys.argv[1:]:
    sum(map(len, Recording.open(Path(path)).row_blocks()))
print(json.dumps([cause and cause["step"], compared - began, time.perf_counter() - compared, memory]))
"""


def measure(folder, steps, rounding):
    """B has a fault in its last step."""

    def edit(rows, step):
        rows["mean"] *= 1 + rounding
        rows["max"][500] = step == steps - 1

    write(a := Path(folder, "a.tstep"), steps)
    write(b := Path(folder, "b.tstep"), steps, edit)
    step, *figures = json.loads(subprocess.check_output([sys.executable, "-c", MEASURE, a, b]))
    assert step == steps - 1
    return figures


def main():
    with tempfile.TemporaryDirectory() as folder:
        short, same, rounded = (measure(folder, *each) for each in ((1000, 0), (10_000, 0), (10_000, 1e-6)))
    met = [
        report("The same until the last step", *same[:2], "s", 4),
        report("Rounded differently throughout", *rounded[:2], "s", None),
        report("Peak memory, against 1,000 steps", same[2], short[2], "MB", 1.2),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
