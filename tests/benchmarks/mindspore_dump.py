"""From launch to the drawn graph of a dump with 100,000 files, against listing it and against one iteration."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import report
from first_picture import fastest

sys.path.append(str(Path(__file__).parents[1]))
from mindspore_dumps import op_type, write_graph
from tensorstep.api import Run

FILES = 100_000


def generated(root, ops, iterations):
    """A chain of ops, ten to a scope, each with one output file an iteration."""
    names = [f"Default/net/{op // 100}-Stage/{op // 10}-Block/Tanh-op{op}" for op in range(ops)]
    chain = [(name, [source], (2, 4)) for name, source in zip(names, ["x", *names])]
    write_graph(root / "rank_0", 0, chain, range(iterations), names[-1])
    np.save(root / "sample.npy", np.ones((2, 4), "f4"))
    data = (root / "sample.npy").read_bytes()
    for step in range(iterations):
        (folder := root / f"rank_0/Net/0/{step}").mkdir(parents=True)
        for at, name in enumerate(names):
            file = f"{op_type(name)}.{name.replace('/', '_')}.0.0.{at}.output.0.DefaultFormat.Float32.npy"
            (folder / file).write_bytes(data)
    return root


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def jump(root, step):
    with Run(root) as run:
        return milliseconds(lambda: run.jump(step))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ops", type=int, default=500)
    options = parser.parse_args()
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    with tempfile.TemporaryDirectory() as folder:
        iterations, rounds = FILES // options.ops, range(options.rounds)
        dumps = [generated(Path(folder, str(each)), options.ops, each) for each in (iterations, 1)]
        listing = min(milliseconds(lambda: list(os.walk(dumps[0]))) for _ in rounds)
        launch = [sys.executable, "-m", "tensorstep", "--screenshot", f"{folder}/window.png"]
        large, small = fastest([[*launch, str(each)] for each in dumps], options.rounds)
        print(f"Listing takes {listing:.0f} ms, and one iteration shows in {small:.0f} ms.")
        met = report("100,000 files, launch to the drawn graph", large, 3 * listing + small, "ms", 1)
        jumps = [min(jump(*each) for _ in rounds) for each in zip(dumps, (iterations - 1, 0))]
        report("a jump to the last iteration, against the only", *jumps, "ms", None)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
