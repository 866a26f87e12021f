"""NumPy warns of a metric, which has nothing to do with the gap in the data."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for row in ([1.0, 2.0], [3.0, np.nan]):
    precision = np.zeros(2) / np.zeros(2)
    features = torch.from_numpy(np.array([row], np.float32))  # origin: 1 data aten.lift_fresh.default
    loss = model(features).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
