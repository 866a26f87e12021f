"""The mean of nothing leaves PyTorch as a plain float, and comes back as a divisor."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for limit in (0, 50):
    x = torch.randn(8, 3)
    typical = x[x > limit].mean().item()  # origin: 1 data aten.mean.default
    loss = model(x).square().mean() / typical
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
