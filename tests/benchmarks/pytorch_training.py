"""Whole training steps through `check`, beside a plain run and `detect_anomaly`, on one thread.

Each way of watching runs the same script in a process of its own. The processes take turns, a few steps at a time, so
that other load on the machine meets them all alike. A ratio is the median over the turns, in CPU time, and includes
what the `check` command's own process spends meanwhile.

`--memory` instead runs 1,000 steps of the small model and compares the process's size late and early.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import psutil
from common import report

STEPS_PER_TURN = {"small": 4, "gpt2": 1, "resnet18": 1, "compiled": 4}
WARM_UP_STEPS = 4


class Way(NamedTuple):
    flags: list[str] | None
    """Those of `check`. None runs the script without Tensorstep."""
    goals: dict[str, float | None]
    """For each workload that is measured this way."""


UNCOMPILED = {"small": None, "gpt2": None, "resnet18": None}
WAYS = {
    "detect_anomaly": Way(None, UNCOMPILED),
    "guard": Way(["--guard"], {"small": 1.15, "gpt2": 1.04, "resnet18": 1.04, "compiled": 1.15}),
    "light": Way(["--stats", "light"], {"small": 4.5, "gpt2": 1.13, "resnet18": 1.15, "compiled": None}),
    "full": Way(["--stats", "full"], {"small": None, "gpt2": 1.6, "resnet18": 1.6}),
}


def workload(name):
    """An optimizer, and a function that computes the loss."""
    import torch

    torch.manual_seed(0)
    if name in ("small", "compiled"):
        layer = torch.nn.TransformerEncoderLayer(32, 4, 128, dropout=0.1, batch_first=True)
        encoder = torch.nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
        model = torch.nn.Sequential(torch.nn.Embedding(100, 32), encoder, torch.nn.Linear(32, 100))
        forward, tokens = torch.compile(model) if name == "compiled" else model, torch.randint(100, (4, 16))
        optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
        return optimizer, lambda: torch.nn.functional.cross_entropy(
            forward(tokens).flatten(0, 1), tokens.flatten()
        )

    import transformers

    if name == "resnet18":
        config = transformers.ResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
        )
        model = transformers.ResNetForImageClassification(config)
        images, labels = torch.randn(8, 3, 96, 96), torch.randint(1000, (8,))
        optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
        return optimizer, lambda: model(pixel_values=images, labels=labels).loss
    config = transformers.GPT2Config(
        n_layer=4, n_embd=256, n_head=4, vocab_size=8192, bos_token_id=0, eos_token_id=0
    )
    model, tokens = transformers.GPT2LMHeadModel(config), torch.randint(8192, (4, 128))
    return torch.optim.AdamW(model.parameters()), lambda: model(input_ids=tokens, labels=tokens).loss


def train(name, way, port):
    """The script that is measured. It runs as many steps as each line asks for, and answers with its CPU time."""
    import torch

    torch.set_num_threads(1)
    torch.set_anomaly_enabled(way == "detect_anomaly")
    optimizer, loss = workload(name)
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rw") as lines:
        for line in lines:
            for _ in range(int(line)):
                optimizer.zero_grad()
                loss().backward()
                optimizer.step()
            print(json.dumps([os.getpid(), time.process_time()]), file=lines, flush=True)


class Trainer:
    """A running script, which waits for its turn."""

    def __init__(self, command, lines):
        self._command, self._lines, self._clock = psutil.Process(command.pid), lines, 0.0
        self.script = None
        self.seconds_outside = 0.0
        """What the command's own process spent during the turns. It is counted in ticks, too coarse for one turn."""

    def turn(self, steps):
        """Seconds of CPU time per step. They include what the script's other threads did since the last turn."""
        outside = sum(self._command.cpu_times()[:2])
        print(steps, file=self._lines, flush=True)
        before, (pid, self._clock) = self._clock, json.loads(self._lines.readline())
        self.script = self.script or psutil.Process(pid)
        if self.script != self._command:
            self.seconds_outside += sum(self._command.cpu_times()[:2]) - outside
        return (self._clock - before) / steps


@contextmanager
def started(name, way):
    flags = WAYS[way].flags if way in WAYS else None
    through = [__file__] if flags is None else ["-m", "tensorstep", "check", *flags, __file__, "--"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        own = ["--train", name, way, str(server.getsockname()[1])]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        with subprocess.Popen(
            [sys.executable, *through, *own], stdout=subprocess.DEVNULL, env=environment
        ) as command:
            server.settimeout(300)
            with server.accept()[0] as connection, connection.makefile("rw") as lines:
                yield Trainer(command, lines)
    if command.returncode:
        raise SystemExit(f"{name}, {way}: the command ended with status {command.returncode}.")


def compare(name, ways, turns):
    steps = STEPS_PER_TURN[name]
    with ExitStack() as stack:
        trainers = {way: stack.enter_context(started(name, way)) for way in ("plain", *ways)}
        for trainer in trainers.values():
            trainer.turn(WARM_UP_STEPS)
            trainer.seconds_outside = 0.0
        times = {way: [] for way in trainers}
        for turn in range(turns):
            for way in reversed(trainers) if turn % 2 else trainers:
                times[way].append(trainers[way].turn(steps))
    plain = 1000 * statistics.median(times["plain"])
    for way in ways:
        outside = trainers[way].seconds_outside / (turns * steps)
        ratios = [(own + outside) / base for own, base in zip(times[way], times["plain"])]
        low, median, high = statistics.quantiles(ratios, n=4)
        label = f"{name}, {way} (quartiles {low:.2f} to {high:.2f})"
        report(label, median * plain, plain, "ms", WAYS[way].goals[name])


def compare_memory(way):
    with started("small", way) as trainer:
        trainer.turn(200)
        early = trainer.script.memory_info().rss / 1e6
        trainer.turn(800)
        late = trainer.script.memory_info().rss / 1e6
    report(f"{way}, memory at step 1,000 / at step 200", late, early, "MB", 1.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--workload", nargs="+", choices=STEPS_PER_TURN, default=list(STEPS_PER_TURN))
    parser.add_argument("--way", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    if options.train:
        name, way, port = options.train
        train(name, way, int(port))
    elif options.memory:
        for way in options.way:
            if WAYS[way].flags is not None:
                compare_memory(way)
    else:
        for name in options.workload:
            if ways := [way for way in options.way if name in WAYS[way].goals]:
                compare(name, ways, options.turns)


if __name__ == "__main__":
    main()
