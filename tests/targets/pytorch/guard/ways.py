"""One fault, and many ways to train. Arguments: the way, and the step that has the fault, or -1."""

import hashlib
import random
import sys

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

way, fault = sys.argv[1], int(sys.argv[2])
torch.manual_seed(0), random.seed(0), np.random.seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8))
        self.drop, self.last, self.calls = nn.Dropout(0.3), nn.Linear(8, 4), 0

    def forward(self, x, scale):
        self.calls += "compile" not in way
        h = checkpoint(self.first, x, use_reentrant=False) if way == "checkpoint" else self.first(x)
        if way == "compiled_in_place":
            torch._dynamo.graph_break()
        h = (h * scale).square().sqrt()  # its slope is infinite where the scale is 0
        return self.last(self.drop(h)) * (1 if "compile" in way else 1 + random.random() + np.random.rand())


def loss_of(step):
    return (net(torch.randn(6, 4), torch.tensor(float(step != fault))) - torch.randn(6, 4)).square().mean()


def plain(step):
    loss_of(step).backward()
    nn.utils.clip_grad_norm_(net.parameters(), 1.0)
    optimizer.step()


def accumulation(step):
    total = torch.zeros(())
    for part in (-2, step, -2):
        loss = loss_of(part)
        loss /= 3
        loss.backward()
        total += loss.detach()
    optimizer.step()


def autocast(step):
    with torch.autocast("cpu", torch.bfloat16):
        loss = loss_of(step)
    loss.backward()
    optimizer.step()


def closure(step):
    optimizer.step(lambda: loss_of(step).backward())


def by_hand(step):
    loss_of(step).backward()
    with torch.no_grad():
        for each in net.parameters():
            each -= 0.01 * each.grad


def averaged(step):
    plain(step)
    for mean, now in zip(average, net.state_dict().values()):
        mean.copy_(mean + now)
    for each in net.parameters():
        each.data.mul_(0.99)


def adversarial(step):
    fake = net(torch.randn(6, 4), torch.tensor(float(step != fault)))
    critic(fake.detach()).mean().backward()
    critic_optimizer.step()
    critic(fake).square().mean().backward()
    optimizer.step()


def evaluated(step):
    plain(step)
    with torch.no_grad():
        net.eval()
        loss_of(-2), loss_of(-2)
        net.train()


def compiled_function(step):
    compiled(torch.randn(6, 4), torch.tensor(float(step != fault))).backward()
    optimizer.step()


net = model = Net()
average = [each.clone() for each in net.state_dict().values()]
if way != "by_hand":
    optimizer = torch.optim.AdamW(net.parameters())
if way == "adversarial":
    critic = nn.Linear(4, 1)
    critic_optimizer = torch.optim.SGD(critic.parameters(), 0.1)
if way == "compiled_module":
    net = torch.compile(net, backend="aot_eager")
if way == "compiled_in_place":
    net.compile(backend="aot_eager")
if way == "compiled_function":
    compiled = torch.compile(lambda x, scale: model(x, scale).square().mean(), backend="aot_eager")
try:
    for step in range(4):
        net.zero_grad()
        globals().get(way if way != "checkpoint" else "plain", plain)(step)
finally:
    state = [
        *model.state_dict().values(),
        *average,
        torch.get_rng_state(),
        torch.tensor([random.random(), np.random.rand()]),
    ]
    graphs = torch._dynamo.utils.counters["stats"] if "compile" in way else ""
    print(
        "STATE",
        model.calls,
        graphs,
        hashlib.md5(b"".join(each.cpu().numpy().tobytes() for each in state)).hexdigest(),
    )
