"""No module at all: a variance is learnt until it turns negative."""

import torch

torch.manual_seed(0)
variance = torch.tensor([0.5], requires_grad=True)
optimizer = torch.optim.SGD([variance], lr=0.5)
for _ in range(3):
    spread = variance**0.5  # origin: 2 forward aten.pow.Tensor_Scalar
    loss = (spread - 0.01).abs().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
