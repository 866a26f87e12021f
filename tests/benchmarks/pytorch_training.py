"""Whole training steps through `check`, beside a plain run and `detect_anomaly`, on one thread.

`turns.py` has the method.

`--memory` instead runs 1,000 steps of the small model and compares the process's size late and early.
"""

import argparse
from typing import NamedTuple

import turns
from common import report

STEPS_PER_TURN = {"small": 4, "gpt2": 1, "resnet18": 1, "compiled": 4}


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
    "undiagnosed": Way(["--stats", "light", "--ignore", "all"], {"small": None}),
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
    import torch

    torch.set_num_threads(1)
    torch.set_anomaly_enabled(way == "detect_anomaly")
    optimizer, loss = workload(name)

    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    turns.serve(step, port)


def started(name, way):
    return turns.started(__file__, ["--train", name, way], WAYS[way].flags if way in WAYS else None)


def compare(name, ways, count):
    starters = {way: started(name, way) for way in ("plain", *ways)}
    found = turns.ratios(starters, STEPS_PER_TURN[name], count)
    for way, (label, watched, plain) in found.items():
        report(f"{name}, {label}", watched, plain, "ms", WAYS[way].goals[name])
    if {"light", "undiagnosed"} <= found.keys():
        report(f"{name}, with / without diagnoses", found["light"][1], found["undiagnosed"][1], "ms", 1.05)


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
