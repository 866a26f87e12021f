"""A schedule runs past its end, and hands the optimizer a NaN as a plain float."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(5):
    rate = float(0.01 * np.sqrt(1 - step / 2))  # origin: 3 optimizer numpy.sqrt
    optimizer.param_groups[0]["lr"] = rate
    loss = model(torch.randn(8, 4)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
