"""A small job on two or more ranks. The environment variable FAULT says what goes wrong."""

import os
from pathlib import Path

import torch
import torch.distributed as dist

fault = os.environ.get("FAULT", "")
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
by_hand = fault.startswith("hand")
model = net if by_hand else torch.nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(rank + 1)
for step in range(5):
    here = rank == 1 and step == 2
    x = torch.randn(6, 4)
    peak = x.abs().max() * (not (here and fault.endswith("nan")))
    loss = model(x / peak).square().mean()  # guilty
    if here and fault == "raise":
        raise ValueError("out of data")
    optimizer.zero_grad()
    loss.backward()
    for name, parameter in net.named_parameters() if by_hand else ():
        if not (fault == "hand forgets" and step >= 3 and name == "2.weight"):
            dist.all_reduce(parameter.grad)
    optimizer.step()
if folder := os.environ.get("RESULTS"):
    Path(folder, f"{rank}.txt").write_text(repr(net[0].weight.tolist()))
dist.destroy_process_group()
