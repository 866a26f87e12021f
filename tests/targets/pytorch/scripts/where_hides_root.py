"""`where` drops the NaN of a square root, but its gradient brings it back."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for x in torch.randn(3, 4, 4):
    h = model(x)
    root = h.sqrt()  # origin: 0 forward aten.sqrt.default
    loss = torch.where(h > 0, root, 0.0).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
