"""`compare` of MiniLM with its quantized version, against one stepped run of each (`check`), whole commands."""

import subprocess
import sys
import time

import psutil
from common import model_path, report

OPTIONS = ["--threads", "1", "--dim", "batch_size=4", "--dim", "sequence_length=128"]


def measure(*arguments):
    """Seconds, and the peak size of the target process in MB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "tensorstep", *arguments, *OPTIONS], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        try:
            peak = max([peak, *(child.memory_info().rss for child in process.children())])
        except psutil.Error:
            continue
        time.sleep(0.01)
    assert process.returncode in (0, 1)
    return time.perf_counter() - start, peak / 1e6


def main():
    a, b = model_path("MiniLM"), model_path("MiniLM int8")
    rounds = [(measure("compare", a, b), measure("check", a), measure("check", b)) for _ in range(3)]
    for index, (what, unit, goal) in enumerate((("time", "s", 5), ("memory", "MB", None))):
        compared, first, second = (min(each[index] for each in column) for column in zip(*rounds))
        report(f"compare, {what}", compared, first + second, unit, goal)


if __name__ == "__main__":
    main()
