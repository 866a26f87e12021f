"""A float16 norm overflows, and dividing by it gives zeros in place of NaN."""

import torch
from torch import nn

torch.manual_seed(0)


class Norm(nn.Module):
    def forward(self, x):
        squares = x * x  # origin: 1 forward aten.mul.Tensor
        return x * torch.rsqrt(squares.mean(-1, keepdim=True) + 1e-5)


model = nn.Sequential(nn.Linear(8, 8), Norm()).half().eval()
with torch.inference_mode():
    for scale in (1, 2000, 1):
        model((torch.randn(4, 8) * scale).half())
