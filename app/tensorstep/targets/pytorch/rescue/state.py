"""Read the state of a script's models, optimizers and generators, without changing any of it."""

from __future__ import annotations

import gc
from collections import OrderedDict
from typing import Any

import torch

from tensorstep.targets.pytorch.generators import Generators
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.pytorch.rescue.plain import on_cpu, plain
from tensorstep.targets.pytorch.rescue.step_start import StepStart
from tensorstep.targets.pytorch.weights import Weights, without_wrappers


def named_models(weights: Weights) -> dict[str, Any]:
    """By the name that the graph gives each, which is empty for the only one."""
    models = {".".join(weights.scope_of(each, None) or ()): without_wrappers(each) for each in weights.models}
    inner = {id(part) for each in models.values() for part in each.modules() if part is not each}
    return {name: each for name, each in models.items() if id(each) not in inner}


def is_sharded(weights: Weights) -> bool:
    return any(hasattr(tensor, "device_mesh") for _, tensor in weights)


def model_state(name: str, model: Any, weights: Weights, start: StepStart, sharded: bool) -> Any:
    """With its buffers as they were when the step began."""
    if sharded:  # its `state_dict` would wait for the other ranks, or free what the step still needs
        shards = {each.node.name: tensor for each, tensor in weights if hasattr(tensor, "device_mesh")}
        held = (*model.named_parameters(remove_duplicate=False), *model.named_buffers())
        state = OrderedDict((key, shards.get(f"{name}.{key}".lstrip("."), each)) for key, each in held)
    else:
        state = model.state_dict(keep_vars=True)
    earlier = {key: copy for each in reversed(start.buffers) for key, copy in each.copies().items()}
    saved = OrderedDict(plain(state, lambda tensor: on_cpu(earlier.get(id(tensor), tensor))))
    # Layers read their version from it as they load.
    vars(saved).update(plain(vars(state), on_cpu))
    return saved


def loose_parameters(weights: Weights, models: dict[str, Any]) -> dict[str, Any]:
    """Those that are trained and belong to no model."""
    held = {id(each) for model in models.values() for each in model.parameters()}
    return {
        weight.node.name: on_cpu(tensor)
        for weight, tensor in weights
        if weight.node.trainable and id(tensor) not in held and not (models and is_sharded(weights))
    }


def training_objects(weights: Weights) -> dict[str, list[Any]]:
    """The optimizers in the order of their weights, their schedulers, and the scalers. PyTorch keeps no lists."""
    kinds = torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler
    found = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
    order = {}
    for each in found:
        is_own = isinstance(each, kinds[0]) and "param_groups" in vars(each) and not _wraps(each, kinds[0])
        if is_own and (nodes := [node.id for one in parameters_of(each) if (node := weights.node_of(one))]):
            order[each] = min(nodes)
    optimizers = sorted(order, key=order.__getitem__)
    schedulers = [each for each in found if isinstance(each, kinds[1])]
    chained = [part for each in schedulers for part in getattr(each, "_schedulers", ())]
    return {
        "optimizer": optimizers,
        "scheduler": [
            each
            for optimizer in optimizers
            for each in schedulers
            if getattr(each, "optimizer", None) is optimizer and each not in chained
        ],
        "scaler": [each for each in found if isinstance(each, kinds[2]) and each.is_enabled()],
    }


def generator_states(generators: Generators | None) -> dict[str, Any] | None:
    if generators is None:
        return None
    cpu, devices, python, numpy = plain(tuple(generators), on_cpu)
    return {"torch": cpu, "devices": devices, "python": python, "numpy": numpy}


def _wraps(optimizer: Any, kind: type) -> bool:
    return any(isinstance(each, kind) for each in vars(optimizer).values())
