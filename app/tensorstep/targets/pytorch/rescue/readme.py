"""The README.txt of a rescue."""

from __future__ import annotations

import textwrap

_OWNERS = {"weights": "model", "optimizer": "optimizer", "scheduler": "scheduler", "scaler": "scaler"}
_BATCH = """
batch.pt is a dictionary:
  "batch"    the tensors that came into the step from outside, such as a DataLoader's, in order
  "calls"    each call of a model: its "args" and "kwargs", and the "generators" just before it
  "targets"  the data that the loss was given besides the model's output (only in a guarded run)
A tensor that could not be kept is None, and an object is the name of its class.
"""
_GENERATORS = """
To make the step again and reproduce its fault, set the random generators as they were when it began:

    import random, numpy

    def set_generators(states):
        torch.set_rng_state(states["torch"])
        random.setstate(states["python"])
        numpy.random.set_state(states["numpy"])
        for device_type, state in states["devices"].items():
            getattr(torch, device_type).set_rng_state(state)

    set_generators(load("generators.pt"))

Then run the body of your training loop once. What it draws with torch.randn and the like comes out the same. In
place of a batch from a DataLoader, a file or NumPy, use load("batch.pt")["batch"]. Or call the model alone:

    call = load("batch.pt")["calls"][0]
    set_generators(call["generators"])
    output = model(*call["args"], **call["kwargs"])
"""


def readme(what: str, step: int, files: list[str], is_before: bool, sharded: bool) -> str:
    lines = [textwrap.fill(f"Tensorstep saved this at step {step}. It has {what}.", 116), ""]
    if not is_before:
        lines += [
            "The weights that the step began with were gone, so the step may not come out the same.",
            "",
        ]
    if sharded:
        lines += [
            "The model is sharded, and these are this rank's shards: copy each into its local shard.",
            "",
        ]
    lines += [
        "Build the model and the optimizer as your script does, without torch.compile or DistributedDataParallel",
        "around the model. All tensors are on the CPU. Then, in this folder:",
        "",
        "    import torch",
        "    load = lambda name: torch.load(name, weights_only=True)",
    ]
    for name in files:
        kind, _, which = name.removeprefix("spoilt-").removesuffix(".pt").partition("-")
        if kind == "parameters":
            lines.append(f'    parameters = load("{name}")  # by name, those that belong to no model')
        elif kind in _OWNERS:
            owner = which if kind == "weights" and which else _OWNERS[kind] + which
            lines.append(f'    {owner}.load_state_dict(load("{name}"))')
    return "\n".join(lines) + "\n" + _BATCH * ("batch.pt" in files) + _GENERATORS * ("generators.pt" in files)
