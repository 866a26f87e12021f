"""Train in the way that the argument names, on data with one corrupt record."""

import hashlib
import sys

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

WAY, CORRUPT, TOKENS = sys.argv[1], 125, 6
torch.manual_seed(0)
inputs = torch.randn(160, TOKENS, 3)
inputs[CORRUPT] *= 300
targets, labels = torch.randn(160, TOKENS, 5), torch.randint(5, (160, TOKENS))
labels[::3, -2:] = -100
model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.1), nn.Linear(8, 5))
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
scaler = torch.amp.GradScaler("cpu", 4.0, growth_factor=64.0, growth_interval=25, enabled=WAY == "scaled")
passes = 2 if WAY == "accumulation" else 1


def loss_of(output, target, label):
    if WAY == "tokens":
        return functional.cross_entropy(output[:, 1:].reshape(-1, 5), label[:, 1:].reshape(-1))
    if WAY == "masked":
        return functional.cross_entropy(output[label >= 0], label[label >= 0])
    if WAY == "by_hand":
        return (output - target).abs().sum() * 0.1 + 0.01 * model[0].weight.square().sum() - 50
    return nn.MSELoss()(output, target)


for number, (batch, *wanted) in enumerate(DataLoader(TensorDataset(inputs, targets, labels), 4)):
    scaler.scale(loss_of(model(batch * 0.5), *wanted) / passes).backward()
    if number % passes == passes - 1:
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
state = [each.tolist() for each in (*model.parameters(), torch.rand(1))]
print("STATE", hashlib.sha256(str(state).encode()).hexdigest())
