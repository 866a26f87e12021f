"""Read the start of a guarded step off its tape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorstep.targets.pytorch.guard.tape import Entry, Given, Made, Tape, rebuild, with_sources
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.rescue.step_start import MOST_CALLS, ModelCall, StepStart, model_id

_LARGEST_SOURCE = 64 << 20


def step_start(tape: Tape, is_weight: Callable[[Any], bool]) -> StepStart:
    entries = _without_evaluation(list(with_sources(tape.entries)))
    given = {
        id(each.tensor): each.tensor
        for entry in entries
        for each in entry.given
        # A larger one that no model is given is the data set, from which the batch is taken.
        if entry.is_model or each.tensor.numel() * each.tensor.element_size() <= _LARGEST_SOURCE
    }
    models = [each for each in entries if each.is_model][:MOST_CALLS]
    return StepStart(
        next((each.generators for each in entries if each.generators is not None), None),
        [each for each in given.values() if not is_weight(each)],
        [ModelCall(model_id(each.module), _arguments(tape, each), each.generators) for each in models],
        [each for entry in entries if not entry.is_model for each in _targets(tape, entry, is_weight)],
        [each.buffers for each in entries if each.buffers is not None],
    )


def _without_evaluation(entries: list[Entry]) -> list[Entry]:
    """One that ran since the last update is no part of the step."""
    models = [(at, each) for at, each in enumerate(entries) if each.is_model]
    first = next((at for at, each in models if each.switches.grad), models[-1][0] if models else 0)
    start = max((at + 1 for at, each in models if at < first and not each.training), default=0)
    return entries[start:]


def _arguments(tape: Tape, entry: Entry) -> Any:
    def tensor_for(captured: Made | Given) -> Any:
        return captured.tensor if isinstance(captured, Given) else tape.value_of(captured)

    args, kwargs = entry.arguments
    return (
        tuple(rebuild(each, tensor_for) for each in args),
        {name: rebuild(each, tensor_for) for name, each in kwargs.items()},
    )


def _targets(tape: Tape, entry: Entry, is_weight: Callable[[Any], bool]) -> list[Any]:
    """The data that a call combines with something that is being trained, as a loss does with its labels."""
    tensors = list(tensors_in(_arguments(tape, entry)))
    if not any(each.requires_grad for each in tensors):
        return []
    return [each for each in tensors if not (each.requires_grad or is_weight(each))]
