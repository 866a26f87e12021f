"""MindSpore's training steps through `check`, beside a plain run. `turns.py` has the method.

Its argument is the folder of an environment with MindSpore, such as the one that `make test-mindspore` makes.
"""

import os
import sys

import turns


def workload(name):
    import mindspore as ms
    import numpy as np
    from mindspore import nn

    ms.set_seed(0)
    rng = np.random.default_rng(0)
    if name == "lenet":
        net = nn.SequentialCell(
            nn.Conv2d(1, 6, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2),
            nn.Conv2d(6, 16, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten(),
            nn.Dense(400, 120), nn.ReLU(), nn.Dense(120, 84), nn.ReLU(), nn.Dense(84, 10),
        )  # fmt: skip
        x, labels = ms.Tensor(rng.random((32, 1, 32, 32), np.float32)), rng.integers(0, 10, 32)
        optimizer = nn.Momentum(net.trainable_params(), 0.01, 0.9)
    else:
        layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
        net = nn.SequentialCell(nn.Embedding(1000, 128), nn.TransformerEncoder(layer, 2), nn.Dense(128, 1000))
        labels = rng.integers(0, 1000, 8 * 64)
        x, optimizer = ms.Tensor(labels.reshape(8, 64), ms.int32), nn.Adam(net.trainable_params(), 1e-4)
    net.set_train()
    labels, criterion = ms.Tensor(labels, ms.int32), nn.CrossEntropyLoss()
    gradients_of = ms.value_and_grad(
        lambda: criterion(net(x).reshape(len(labels), -1), labels), None, optimizer.parameters
    )

    def step():
        loss, gradients = gradients_of()
        optimizer(gradients)
        float(loss)

    return step


def main(environment):
    from common import report  # it needs libraries that MindSpore's environment lacks

    python = os.path.join(environment, "bin", "python")
    for name in ("lenet", "transformer"):
        starters = {
            way: turns.started(__file__, [name], flags, python)
            for way, flags in (("plain", None), (name, []))
        }
        report(*turns.ratios(starters, 4, 16)[name], "ms", 1.5)


if __name__ == "__main__":
    if sys.argv[2:]:
        turns.serve(workload(sys.argv[1]), int(sys.argv[2]))
    else:
        main(*sys.argv[1:] or [".venv/mindspore"])
