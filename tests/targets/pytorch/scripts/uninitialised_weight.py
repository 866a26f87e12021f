"""A parameter is made with `empty` and never filled."""

import torch
from torch import nn

torch.manual_seed(0)
torch.use_deterministic_algorithms(True)  # which fills fresh memory with NaN


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.empty(4))  # origin: 0 forward Parameter

    def forward(self, x):
        return x * self.gain


model = nn.Sequential(nn.Linear(4, 4), Gate())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for x in torch.randn(2, 3, 4):
    loss = model(x).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
