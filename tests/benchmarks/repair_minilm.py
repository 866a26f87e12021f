"""`repair` of MiniLM after `quantize_dynamic`, against one `compare` of the same two, whole commands."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import model_path, report
from onnxruntime.quantization import quantize_dynamic


def timed(*arguments):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "tensorstep", *arguments, "--json"], capture_output=True)
    return time.perf_counter() - start, json.loads(done.stdout)


def main():
    with tempfile.TemporaryDirectory() as folder:
        a, b = Path(folder, "a.onnx"), Path(folder, "b.onnx")
        a.write_bytes(Path(model_path("MiniLM")).read_bytes())
        quantize_dynamic(a, b)
        compared, _ = timed("compare", a, b)
        repaired, found = timed("repair", a, b, "-o", Path(folder, "fixed.onnx"), "--max-error", "0.15")
    print(found["verdict"])
    report("repair, time", repaired, compared, "s", 30)
    report("repair, size", found["bytes_after"] / 1e6, 35, "MB", 1)


if __name__ == "__main__":
    main()
