"""Time and peak memory of a stepped run with origin tracing, against plain unoptimised ONNX Runtime.

Each side has a process of its own. They take turns, and the fastest run after the first counts.
Usage: python tests/benchmarks/onnx_stepping.py [--threads N] [--rounds N]
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import model_path, report

from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch


def minilm_inputs():
    ids = np.random.default_rng(0).integers(30_000, size=(4, 128))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def piper_inputs(phonemes):
    # Without noise, every run makes the same length of audio.
    return {
        "input": np.random.default_rng(0).integers(130, size=(1, phonemes)),
        "input_lengths": np.array([phonemes]),
        "scales": np.array([0, 1, 0], np.float32),
    }


CASES = [
    ("MiniLM", "4 × 128", minilm_inputs(), 1.3),
    ("Piper", "64 phonemes", piper_inputs(64), 2.0),
    # A fifth of a second of audio. This shows the fixed cost of 3,845 ops, which is above the goal.
    ("Piper", "16 phonemes", piper_inputs(16), None),
]


def peak_megabytes(pid):
    if sys.platform == "linux":
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    memory = psutil.Process(pid).memory_info()
    return getattr(memory, "peak_wset", memory.rss) / 2**20


def serve_plain(pipe, path, inputs, threads):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    while pipe.recv():
        start = time.perf_counter()
        session.run(None, inputs)
        pipe.send(time.perf_counter() - start)


def time_step(session):
    start = time.perf_counter()
    session.run(steps=1)
    status = session.wait()
    assert status.reason == "step", status
    return time.perf_counter() - start


def measure(name, size, inputs, goal, threads, rounds, folder):
    path, file = model_path(name), str(Path(folder, "inputs.npz"))
    np.savez(file, **inputs)
    pipe, far_end = multiprocessing.Pipe()
    arguments = (far_end, path, inputs, threads)
    plain = multiprocessing.get_context("spawn").Process(target=serve_plain, args=arguments, daemon=True)
    plain.start()
    ours, theirs = [], []
    with Session(Launch(path, file, threads=threads, full_stats=False, keep_recent=False)) as session:
        session.wait()
        for _ in range(rounds + 1):
            pipe.send(True)
            theirs.append(pipe.recv())
            time.sleep(0.1)  # lets the other side's threads stop spinning
            ours.append(time_step(session))
            time.sleep(0.1)
        peak, plain_peak = peak_megabytes(session.process.pid), peak_megabytes(plain.pid)
    pipe.send(False)
    plain.join()
    fast = report(f"{name}, {size}: a step", min(ours[1:]) * 1e3, min(theirs[1:]) * 1e3, "ms", goal)
    return report(f"{name}, {size}: peak memory", peak, plain_peak, "MB", 1.5 + 200 / plain_peak) and fast


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = [measure(*case, options.threads, options.rounds, folder) for case in CASES]
    sys.exit(not all(met))
