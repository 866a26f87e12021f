"""Trains a small GPT-2 as a script for a GPU does. Arguments: the device, and the step that has the fault, or -1."""

import hashlib
import sys

import mock_device
import torch
from torch.utils.data import DataLoader, TensorDataset
from transformers import GPT2Config, GPT2LMHeadModel

device, fault = sys.argv[1], int(sys.argv[2])
torch.manual_seed(0)
config = GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=2, n_head=2)
model = GPT2LMHeadModel(config).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
weights = torch.ones(80)
if fault >= 0:
    weights[4 * fault + 1] = 0
loader = DataLoader(TensorDataset(torch.randint(32, (80, 8)), weights), batch_size=4)
for step, (tokens, weight) in enumerate(loader):
    if step == 10:
        transfers = mock_device.count_transfers_to_host()
    tokens, weight = tokens.to(device, non_blocking=True), weight.to(device, non_blocking=True)
    output = model(tokens, labels=tokens)
    size = (output.logits.square().mean((1, 2)) * weight).sqrt()  # its slope is infinite at 0
    (output.loss + size.mean()).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
print("TRANSFERS", mock_device.count_transfers_to_host() - transfers)
state = [*model.state_dict().values(), torch.rand(2), torch.rand(2, device=device)]
print("STATE", hashlib.md5(repr([each.tolist() for each in state]).encode()).hexdigest())
