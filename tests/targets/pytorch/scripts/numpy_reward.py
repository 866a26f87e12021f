"""An environment's reward is −Inf, and NumPy turns that into NaN before PyTorch sees it."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Linear(4, 2)
optimizer = torch.optim.SGD(policy.parameters(), lr=0.01)
for nearest in (2.0, 1.0, 0.0):
    rewards = np.log(np.array([nearest, 3.0, 4.0]))  # origin: 2 data numpy.log
    advantages = rewards - rewards.mean()
    loss = -(policy(torch.randn(3, 4)).log_softmax(-1)[:, 0] * torch.tensor(advantages)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
