"""Adam over lists of float16 tensors loses its epsilon."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).half()
optimizer = torch.optim.Adam(model.parameters(), foreach=True)
for x in torch.randn(2, 1, 4).half():
    model(x).float().square().mean().backward()
    optimizer.step()  # origin: 0 optimizer aten._foreach_addcdiv_.ScalarList
