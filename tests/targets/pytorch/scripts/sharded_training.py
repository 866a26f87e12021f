"""Each way of sharding a model, on two ranks. With FAULT set, the last rank's data goes wrong once in each."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


class Net(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.up, self.activation, self.down = nn.Linear(8, 16), activation, nn.Linear(16, 4)
        self.shift = 0

    def forward(self, x):
        return self.down(self.activation(self.up(x).sigmoid() - self.shift))


def train(activation, shard):
    torch.manual_seed(0)
    net = Net(activation)
    sharded = shard(net)
    optimizer = torch.optim.AdamW(sharded.parameters())
    for step in range(3):
        net.shift = int(bool(os.environ.get("FAULT")) and step == 2 and dist.get_rank() == 1)
        loss = sharded(torch.randn(4, 8)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print("loss", loss.item())


def by_layer(net):
    for part in (net.up, net.down, net):
        fully_shard(part, mesh=mesh)
    return net


def by_column_and_row(net):
    return parallelize_module(net, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})


def flat(net):
    return FullyShardedDataParallel(net, device_id=torch.device("cpu"))


dist.init_process_group("gloo")
mesh = dist.init_device_mesh("cpu", (2,))
train(lambda h: h.log(), by_layer)  # guilty: aten.log.default
train(lambda h: h.sqrt(), by_column_and_row)  # guilty: aten.sqrt.default
train(lambda h: h.log2(), flat)  # guilty: aten.log2.default
dist.destroy_process_group()
