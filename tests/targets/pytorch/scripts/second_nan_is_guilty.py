"""One NaN is dropped in every step. Another, later, is not."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for count in (4, 3, 1):
    weights = torch.nan_to_num(torch.zeros(4) / torch.zeros(4), nan=1.0)
    h = model(torch.randn(count, 4)) * weights
    loss = h.std(dim=0).mean()  # origin: 2 forward aten.std.correction
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
