"""A fault at step 3. Arguments: the kind of fault, and how the batch is made. Importing it trains nothing."""

import hashlib
import random
import sys

import numpy as np
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8))
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(8, 4))

    def forward(self, x, scale):
        return self.head((self.body(x) * scale).square().sqrt())


class Training:
    def __init__(self, fault, source):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        self.fault, self.model = fault, Net()
        self.called = torch.compile(self.model, backend="aot_eager") if source == "compiled" else self.model
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 0.01)
        self.scheduler = torch.optim.lr_scheduler.MultiStepLR(self.optimizer, [1, 9])
        data = torch.utils.data.TensorDataset(torch.randn(60, 4), torch.randn(60, 4))
        self.batches = iter(torch.utils.data.DataLoader(data, 6, True)) if source == "loader" else None

    def gradients(self, step, batch=None):
        x, y = batch or (next(self.batches) if self.batches else (torch.randn(6, 4), torch.randn(6, 4)))
        bad = {"forward": np.inf, "backward": 0.0}.get(self.fault, 1.0)
        self.optimizer.zero_grad()
        output = self.called(x, torch.tensor([bad if step == 3 else 1.0] + [1.0] * 7))
        if step == 3 and self.fault == "exception":
            raise ValueError("no more")
        ((output - y).square().mean() * (random.random() + np.random.rand())).backward()

    def run(self, steps):
        for step in range(steps):
            self.gradients(step)
            if step == 3 and self.fault == "update":
                self.optimizer.param_groups[0]["lr"] = np.nan
            self.optimizer.step()
            self.scheduler.step()
        return self


if __name__ == "__main__":
    state = [*Training(*sys.argv[1:]).run(5).model.state_dict().values(), torch.get_rng_state()]
    print("STATE", hashlib.md5(b"".join(each.numpy().tobytes() for each in state)).hexdigest())
