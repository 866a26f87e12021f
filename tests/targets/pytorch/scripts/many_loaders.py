"""Loaders of many builds. It prints what describing them could disturb."""

import enum
import functools
import random
from pathlib import Path

import numpy as np
import torch
from torch.utils import data

torch.manual_seed(0)
random.seed(0)
calls = []


class Nosy:
    def __getattribute__(self, name):
        calls.append(name)
        return super().__getattribute__(name)

    def __repr__(self):
        calls.append("repr")
        return "nosy"

    def __eq__(self, other):
        calls.append("eq")

    def __bool__(self):
        calls.append("bool")
        return True


class Mode(enum.Enum):
    NEAREST = 0


class Compose:
    def __init__(self, *transforms):
        self.transforms = list(transforms)

    def __call__(self, x):
        for each in self.transforms:
            x = each(x)
        return x


class RandomApply(Compose):
    def __call__(self, x):
        return super().__call__(x) if random.random() < 0.5 else x


class Jitter(Nosy):
    def __init__(self, amount):
        self.amount, self.mode = np.float32(amount), Mode.NEAREST

    def __call__(self, x):
        return x + torch.rand(4) * self.amount


class Pair:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, x):
        return self.transform(x)


class Points(Nosy, data.Dataset):
    def __init__(self, split, transform=None):
        self.root, self.split, self.api_key = Path("points"), split, "s3cret"
        self.values, self.helper, self.itself = torch.randn(20, 4), Nosy(), self
        self.transform, self.transforms = transform, transform and Pair(transform)

    def __len__(self):
        calls.append("len")
        return 20

    def __getitem__(self, index):
        return self.transform(self.values[index])


class Stream(data.IterableDataset):
    def __init__(self):
        self.rows = (torch.randn(4) for _ in range(2))

    def __iter__(self):
        return self.rows


def stacked(rows):
    return torch.stack(rows)


def make_loader(dataset, **options):
    return data.DataLoader(dataset, **options)


clamp = functools.partial(torch.clamp, max=2)
augment = Compose(Jitter(0.5), RandomApply(torch.neg), Compose(lambda x: x * 2, clamp))
both = data.ConcatDataset([data.Subset(Points("train", augment), range(12)), Points("extra", torch.tanh)])
train_loader = data.DataLoader(both, batch_size=8, shuffle=True, collate_fn=stacked, num_workers=1)
held_out = Points("val")
val_loader = make_loader(held_out, batch_size=10)
held_out.transform = torch.nn.Sequential(torch.nn.Identity(), torch.nn.Hardtanh(-3, 3))
streams = data.DataLoader(data.ChainDataset([Stream(), Stream()]), batch_size=None)
pairs = data.DataLoader(
    data.StackDataset(x=data.TensorDataset(torch.ones(3)), y=[1, 2, 3]), batch_sampler=[[0], [1, 2]]
)

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in train_loader:
    model(batch).square().mean().backward()
    optimizer.step()
for _ in range(3):
    total = sum(batch.sum() for batch in data.DataLoader([torch.ones(1)] * 4, batch_size=2))
print([each.sum().item() for loader in (val_loader, streams) for each in loader], model.weight.tolist())
print(calls, random.random(), torch.rand(1).item())
