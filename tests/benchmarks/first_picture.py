"""From launch to the drawn graph: real models against a bare Qt process, and 100,000 ops against 10,000."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import model_path, report
from onnx import TensorProto, helper, save

import tensorstep

FLOOR = """
import sys, onnx
from PySide6.QtWidgets import QApplication, QMainWindow
app = QApplication([])
window = QMainWindow()
window.resize(1440, 900)
window.show()
app.processEvents()
onnx.load(sys.argv[1])
"""
BLOCK = ("MatMul", "Relu", "MatMul", "Add", "Tanh")


def generated(path, ops, nested):
    """A chain of residual blocks with their weights. Nested, ten of them make a scope, and so on."""
    nodes, weights, x = [], [], "x"
    for block in range(ops // len(BLOCK)):
        scope = "".join(f"/level{depth}.{digit}" for depth, digit in enumerate(f"{block:05}")) + "/"
        skip = x
        for op in BLOCK:
            number = len(nodes)
            if op == "MatMul":
                weights.append(
                    helper.make_tensor(f"w{number}", TensorProto.FLOAT, [4, 4], bytes(64), raw=True)
                )
            inputs = [x, *{"MatMul": [f"w{number}"], "Add": [skip]}.get(op, [])]
            x = f"t{number}"
            nodes.append(helper.make_node(op, inputs, [x], f"{scope if nested else ''}{op}_{number}"))
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4])] for name in ("x", x)]
    save(helper.make_model(helper.make_graph(nodes, "generated", *ends, weights)), path)
    return path


def milliseconds(command):
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return (time.perf_counter() - start) * 1000


def megabytes(command):
    """The peak of all its processes together."""
    peak = 0
    with psutil.Popen(command) as process:
        while process.poll() is None:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(True))))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.02)
    return peak / 1e6


def fastest(commands, rounds):
    """In turns, so that other load on the machine meets all alike."""
    return [min(times) for times in zip(*([milliseconds(each) for each in commands] for _ in range(rounds)))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=("models", "growth"))
    options, met = parser.parse_args(), True
    compileall.compile_dir(Path(tensorstep.__file__).parent, quiet=1)  # as an install does
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    with tempfile.TemporaryDirectory() as folder:

        def drawing(path):
            return [sys.executable, "-m", "tensorstep", str(path), "--screenshot", f"{folder}/window.png"]

        for name in ("MiniLM", "Piper") if options.only != "growth" else ():
            path = model_path(name)
            times = fastest([drawing(path), [sys.executable, "-c", FLOOR, path]], options.rounds)
            met &= report(f"{name}, launch to the drawn graph", *times, "ms", 1.7)
        for style in ("nested", "flat") if options.only != "models" else ():
            pair = [
                drawing(generated(Path(folder, f"{ops}.onnx"), ops, style == "nested"))
                for ops in (100_000, 10_000)
            ]
            met &= report(f"100,000 {style} ops against 10,000: time", *fastest(pair, 2), "ms", 12)
            met &= report(f"100,000 {style} ops against 10,000: memory", *map(megabytes, pair), "MB", 12)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
