"""The loss itself overflows, which no loss scale can mend."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
scaler = torch.amp.GradScaler("cpu")
for size in (1, 1, 1, 1e6):
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(torch.randn(4, 4) * size).float().mean()  # origin: 3 forward aten._to_copy.default
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
