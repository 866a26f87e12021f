"""A missing label is multiplied by zero, which does not remove it."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for labels in ([1.0, 2.0, 3.0], [1.0, float("nan"), 3.0]):
    y = torch.tensor(labels)
    errors = (model(torch.randn(3, 4))[:, 0] - y).square()
    errors = errors * y.isfinite()  # origin: 1 forward aten.mul.Tensor
    optimizer.zero_grad()
    errors.mean().backward()
    optimizer.step()
