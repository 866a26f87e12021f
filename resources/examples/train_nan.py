"""Learn to tell slow vibrations from fast ones. The loss turns NaN at step 2: try `tensorstep train_nan.py`."""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

SAMPLES = 32


class Standardise(nn.Module):
    def forward(self, x):
        mean = x.mean(dim=1, keepdim=True)
        std = x.std(dim=1, keepdim=True)
        return (x - mean) / std


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.standardise = Standardise()
        self.encoder = nn.Sequential(nn.Linear(SAMPLES, 24), nn.ReLU(), nn.Linear(24, 12), nn.ReLU())
        self.head = nn.Linear(12, 2)

    def forward(self, x):
        return self.head(self.encoder(self.standardise(x)))


def sensor_readings(count):
    fast = torch.randint(2, (count,))
    angles = torch.linspace(0, 6.28, SAMPLES) * (1 + 2 * fast[:, None])
    readings = angles.sin() + 0.1 * torch.randn(count, SAMPLES)
    readings[19] = 0.5  # the sensor was stuck for a moment
    return TensorDataset(readings, fast)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.05)
    options = parser.parse_args()

    torch.manual_seed(0)
    model = Classifier()
    optimizer = torch.optim.SGD(model.parameters(), lr=options.lr)
    for step, (readings, labels) in enumerate(DataLoader(sensor_readings(48), batch_size=8)):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(readings), labels)
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
