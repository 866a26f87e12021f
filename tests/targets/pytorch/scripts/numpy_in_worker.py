"""A worker standardises a constant record with NumPy."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
records = np.random.default_rng(0).normal(size=(12, 4)).astype(np.float32)
records[9] = 3


class Standardised(torch.utils.data.Dataset):
    def __len__(self):
        return len(records)

    def __getitem__(self, index):
        centred = records[index] - records[index].mean()
        scaled = centred / centred.std()  # origin: 2 data numpy.divide
        return torch.from_numpy(scaled)


model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in torch.utils.data.DataLoader(Standardised(), 4, num_workers=2, multiprocessing_context="fork"):
    loss = model(batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
