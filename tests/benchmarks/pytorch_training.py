"""Whole training steps through `check`, beside a plain run and `detect_anomaly`, on one thread.

`--memory` instead runs 1,000 steps of a small model and compares the process's size late and early.
"""

import argparse
import json
import os
import subprocess
import sys
import time

from common import report

GOALS = {"gpt2": 1.5, "resnet18": 1.3}


def workload(name):
    import torch
    import transformers

    if name == "resnet18":
        config = transformers.ResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
        )
        model = transformers.ResNetForImageClassification(config)
        batch = {"pixel_values": torch.randn(8, 3, 96, 96), "labels": torch.randint(1000, (8,))}
        return model, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), batch
    layers, width, length = (4, 256, 128) if name == "gpt2" else (1, 32, 16)
    config = transformers.GPT2Config(
        n_layer=layers, n_embd=width, n_head=4, vocab_size=8192, bos_token_id=0, eos_token_id=0
    )
    model, tokens = transformers.GPT2LMHeadModel(config), torch.randint(8192, (4, length))
    return model, torch.optim.AdamW(model.parameters()), {"input_ids": tokens, "labels": tokens}


def train(name, steps, anomaly):
    import psutil
    import torch

    torch.set_num_threads(1)
    torch.set_anomaly_enabled(anomaly)
    model, optimizer, batch = workload(name)
    times, sizes = [], []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    print("RESULT", json.dumps({"ms": 1000 * min(times[1:]), "early": sizes[steps // 5], "late": sizes[-1]}))


def measure(how, name, steps):
    own = ["--train", name, "--steps", str(steps), *["--anomaly"] * (how == "detect_anomaly")]
    through = ["-m", "tensorstep", "check", *how.split(), __file__, "--"] if how[:2] == "--" else [__file__]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *through, *own], capture_output=True, text=True, check=True, env=environment
    )
    return json.loads(done.stdout.partition("RESULT")[2].splitlines()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", help=argparse.SUPPRESS)
    parser.add_argument("--anomaly", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    if options.train:
        train(options.train, options.steps, options.anomaly)
    elif options.memory:
        sizes = measure("--stats full", "small", 1000)
        report("memory at step 1,000 / at step 200", sizes["late"], sizes["early"], "MB", 1.05)
    else:
        for name, goal in GOALS.items():
            plain = measure("plain", name, options.steps)["ms"]
            for how, limit in (("detect_anomaly", None), ("--stats light", goal), ("--stats full", 2.2)):
                report(f"{name}, {how}", measure(how, name, options.steps)["ms"], plain, "ms", limit)


if __name__ == "__main__":
    main()
