"""A running variance is too large for float16. The output stays finite, and is the same for every input."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for _ in range(2):
    loss = model(torch.randn(8, 4) * 5000).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
model.eval().half()  # origin: 2 data aten._to_copy.default
with torch.no_grad():
    print(model(torch.randn(8, 4).half()).sum())
