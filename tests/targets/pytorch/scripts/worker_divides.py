"""A worker standardises a record that is constant."""

import torch
from torch import nn

torch.manual_seed(0)
records = torch.randn(12, 4)
records[9] = 3


class Standardised(torch.utils.data.Dataset):
    def __len__(self):
        return len(records)

    def __getitem__(self, index):
        centred = records[index] - records[index].mean()
        return {"x": centred / centred.std()}  # origin: 2 data aten.div.Tensor


model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in torch.utils.data.DataLoader(Standardised(), 4, num_workers=2, multiprocessing_context="fork"):
    loss = model(batch["x"]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
