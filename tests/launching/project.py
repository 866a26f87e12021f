"""A small package with a NaN planted in it, in an environment that lacks Tensorstep."""

import importlib.util
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

from ranks.launching import free_port

MODEL = """\
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 1)

    def forward(self, x):
        return self.linear(x / x.abs().max())
"""
TRAIN = """\
import os

import torch
import torch.distributed as dist

from .model import Net


def batch(step, rank):
    broken = step == 2 and rank == int(os.environ.get("GUILTY_RANK", 0))
    return torch.ones(3, 4) * (not broken)


def main(rank=0):
    if "RANK" in os.environ and not dist.is_initialized():
        dist.init_process_group("gloo")
    net = Net()
    if dist.is_initialized():
        net, rank = torch.nn.parallel.DistributedDataParallel(net), dist.get_rank()
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    try:
        for step in range(4):
            optimizer.zero_grad()
            net(batch(step, rank)).square().mean().backward()
            optimizer.step()
    finally:
        open(f"cleaned-{rank}", "w").close()
    del net  # if DDP outlives its group, PyTorch itself now and then hangs as it frees both
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
"""
GUILTY = {"step": 2, "line": 10, "op": "aten.div.Tensor"}
LOOPBACK_ONLY = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}


def write(name, text):
    Path(name).write_text(textwrap.dedent(text).lstrip())
    Path(name).chmod(0o755)
    return Path(name).absolute()


def torchrun(*arguments):
    options = ["--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", free_port()]
    return [sys.executable, "-m", "torch.distributed.run", *options, *arguments]


def write_package(folder):
    (package := folder / "pkg").mkdir(parents=True)
    for name, text in {"__init__": "", "model": MODEL, "train": TRAIN}.items():
        (package / f"{name}.py").write_text(text)
    return folder


def environment_without_tensorstep(folder):
    """It has the tests' own packages, but not the file that puts Tensorstep on the path. Returns its site-packages."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "tensorstep" not in each.name and each.name != "__pycache__":
            (site / each.name).symlink_to(each)
    assert importlib.util.find_spec("torch").origin.startswith(sysconfig.get_path("purelib"))
    return site


def assert_found(code, found, rank=0, ranks=(0,)):
    origin = found["origin"]
    assert origin, found
    assert ({key: origin[key] for key in GUILTY}, Path(origin["file"]).name) == (GUILTY, "model.py")
    assert (code, origin["rank"], found["ranks"], found["error"], found["complete"]) == (
        1,
        rank,
        [*ranks],
        None,
        True,
    )
