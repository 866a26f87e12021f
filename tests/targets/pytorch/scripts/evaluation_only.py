"""Only the held-out data has a blank record."""

import torch
from torch import nn

torch.manual_seed(0)


class Unit(nn.Module):
    def forward(self, x):
        return x / x.norm(dim=1, keepdim=True)  # origin: 2 forward aten.div.Tensor


model = nn.Sequential(Unit(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for x in torch.randn(2, 3, 4):
    loss = model(x).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
model.eval()
with torch.no_grad():
    outputs = [model(x) for x in (torch.ones(2, 4), torch.zeros(2, 4), torch.ones(2, 4))]
