"""A missing label is left out of the loss only after the error has been computed."""

import torch
from torch import nn

torch.manual_seed(0)
labels = torch.randn(3, 4, 1)
labels[1, 2] = float("nan")
model, squared_error = nn.Linear(4, 1), nn.MSELoss(reduction="none")
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for y in labels:
    guess = model(torch.randn(4, 4))
    errors = squared_error(guess, y)  # origin: 1 backward aten.mse_loss_backward.default
    loss = errors[~y.isnan()].mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
