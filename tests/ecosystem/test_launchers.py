"""The same NaN through the launchers of other libraries, in an environment that lacks Tensorstep."""

import os
from pathlib import Path

import pytest

from launching.project import LOOPBACK_ONLY, assert_found, write, write_package
from ranks.launching import free_port
from support import report

pytestmark = pytest.mark.timeout(600)
BIN = Path(os.environ["ECOSYSTEM"], "bin").absolute()
ACCELERATE = """
    import torch
    from accelerate import Accelerator
    from pkg.model import Net
    from pkg.train import batch

    accelerator = Accelerator(cpu=True)
    net = Net()
    net, optimizer = accelerator.prepare(net, torch.optim.SGD(net.parameters(), 0.1))
    for step in range(4):
        optimizer.zero_grad()
        accelerator.backward(net(batch(step, accelerator.process_index)).square().mean())
        optimizer.step()
"""
LIGHTNING = """
    import lightning, torch
    from pkg.model import Net
    from pkg.train import batch

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def training_step(self, _, index):
            return self.net(batch(index, self.global_rank)).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False, enable_checkpointing=False
    )
    trainer.fit(Module(), torch.utils.data.DataLoader(range(8)))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write_package(tmp_path))
    for name, value in {**LOOPBACK_ONLY, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}.items():
        monkeypatch.setenv(name, value)


def test_accelerate_launch(monkeypatch):
    monkeypatch.setenv("GUILTY_RANK", "1")
    # `--cpu` alone starts one process. This is the launcher that starts several, and the script asks for the CPU.
    options = ["--multi_gpu", "--num_processes", 2, "--main_process_ip", "127.0.0.1"]
    command = [BIN / "accelerate", "launch", *options, "--main_process_port", free_port()]
    assert_found(*report("check", "--", *command, write("train.py", ACCELERATE)), 1, (0, 1))


def test_lightnings_own_launcher(monkeypatch):
    monkeypatch.setenv("GUILTY_RANK", "1")
    assert_found(*report("check", "--", BIN / "python", write("train.py", LIGHTNING), timeout=500), 1, (0, 1))
