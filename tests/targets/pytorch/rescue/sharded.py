"""FSDP2 with a fault at step 2, before which each rank saves its own shards."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2))
mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
fully_shard(model[0], mesh=mesh)
fully_shard(model, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters())
for step in range(4):
    optimizer.zero_grad()
    if step == 2:
        shards = {name: each.to_local().clone() for name, each in model.state_dict().items()}
        torch.save(shards, f"{dist.get_rank()}.pt")
    (model(torch.randn(3, 4)).sum() / (step != 2)).backward()
    optimizer.step()
