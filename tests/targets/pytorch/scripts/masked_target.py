"""The right class is among those that a mask rules out."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
banned = torch.tensor([False, False, True])
for label in (0, 1, 2):
    logits = model(torch.randn(1, 4))
    logits = logits.masked_fill(banned, float("-inf"))  # origin: 2 forward aten.masked_fill.Scalar
    loss = nn.functional.cross_entropy(logits, torch.tensor([label]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
