"""Record 13 is the bad one in each of these. Run with their names."""

import sys

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, default_collate

BAD = 13
torch.manual_seed(0)
TABLE = torch.rand(32, 6) + 1
TABLE[BAD] = 0


class Records(Dataset):
    def __init__(self, standardise=False):
        self.standardise = standardise

    def __len__(self):
        return len(TABLE)

    def __getitem__(self, index):
        x = TABLE[index].numpy()
        return {"x": x / np.abs(x).max() if self.standardise else x, "y": np.float32(1), "name": f"r{index}"}


class Stream(IterableDataset):
    def __iter__(self):
        return (Records()[index] for index in range(32))


class Net(nn.Module):
    """Time-major inside, and with the rows merged into another axis, before it divides by a row's norm."""

    def __init__(self):
        super().__init__()
        self.inner, self.head = nn.Linear(2, 4, bias=False), nn.Linear(4, 1)

    def forward(self, x):
        hidden = self.inner(x.view(len(x), 3, 2).transpose(0, 1).reshape(-1, 2)).tanh()
        hidden = hidden / hidden.norm(dim=-1, keepdim=True)
        return self.head(hidden.view(3, len(x), 4).mean(0))


def train(batches, model=None, parts=1):
    model = model or Net()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for x in batches:
        optimizer.zero_grad()
        for part in x.double().float().chunk(parts) if parts > 1 else [x]:
            model(part).square().mean().backward()
        optimizer.step()


def shuffled():
    train(batch["x"] for batch in DataLoader(Records(), 8, shuffle=True))


def subsets():
    twice = Subset(Subset(Records(), range(31, 0, -1)), range(3, 27))
    train(batch["x"] for batch in DataLoader(twice, 8, shuffle=True))


def workers():
    train(batch["x"] for batch in DataLoader(Records(), 8, shuffle=True, num_workers=1))


def fetched_ahead():
    train([batch["x"] for batch in DataLoader(Records(), 8)])


def micro_batches():
    train((batch["x"] for batch in DataLoader(Records(), 8)), parts=2)


def in_the_data():
    train((batch["x"] for batch in DataLoader(Records(standardise=True), 8, shuffle=True)), nn.Linear(6, 1))


def by_hand():
    train(TABLE[rows] for rows in torch.randperm(32).split(8))


def sliced():
    train(TABLE[4:][start : start + 4] for start in range(0, 28, 4))


def streamed():
    train(batch["x"] for batch in DataLoader(Stream(), 8))


def sorted_by_collate():
    def collate(records):
        return default_collate(sorted(records, key=lambda each: each["x"].sum()))

    train(batch["x"] for batch in DataLoader(Records(), 8, collate_fn=collate))


def mixed():
    train(batch["x"] * batch["x"][torch.arange(8).roll(1)] for batch in DataLoader(Records(), 8))


def every_row():
    train(batch["x"] * 0 for batch in DataLoader(Records(), 8))


for name in sys.argv[1:]:
    globals()[name]()
