"""A mask overflows float16 in both layers. Only the first does harm, in the last row, which is all padding."""

import torch
from torch import nn

torch.manual_seed(0)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.value = nn.Linear(4, 4)

    def forward(self, x, mask):
        first = (x @ x.mT - 100) + mask  # origin: 0 forward aten.add.Tensor
        x = x + first.softmax(-1) @ self.value(x)
        second = (x @ x.mT - 100) + mask
        return second.softmax(-1) @ x


hidden = torch.ones(2, 3, 3, dtype=torch.bool).triu(1)
hidden[1, 2] = True
mask = (hidden * torch.finfo(torch.float16).min).half()
with torch.no_grad():
    Attention().half()(torch.randn(2, 3, 4).half(), mask)
