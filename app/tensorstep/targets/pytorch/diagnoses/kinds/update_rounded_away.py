"""Updates of 16-bit weights, or of their moving average, are too small to change them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from tensorstep.agent.why.wording import number
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    users_line,
)
from tensorstep.targets.pytorch.diagnoses.record import (
    Op,
    Value,
)
from tensorstep.targets.pytorch.operators import Call
from tensorstep.targets.pytorch.optimizers import learning_rates, parameters_of
from tensorstep.targets.pytorch.producers import memory_of
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.tensors import dtype_name

_NARROW = (torch.bfloat16, torch.float16)
_SAMPLE, _REPEATS, _NEARLY_ALL = 4096, 3, 0.9


class UpdateRoundedAway(Kind):
    name = "update-rounded-away"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._before: list[tuple[Any, Any, Any]] = []
        self._rate, self._repeats = 0.0, 0
        self._averages: dict[int, tuple[Any, int]] = {}
        """By address, the values after the last write, and how many writes have left them alone."""

    def before_update(self, optimizer: Any) -> None:
        self._before = []
        if type(optimizer).__module__.startswith("torch.optim"):  # another may carry the remainder along
            for each in parameters_of(optimizer):
                if (
                    each.dtype in _NARROW
                    and each.grad is not None
                    and stored(each) is each
                    and not each.grad.is_sparse
                ):
                    self._before.append((each, _sample(each), _sample(each.grad) != 0))

    def after_update(self, optimizer: Any) -> None:
        before, self._before = self._before, []
        if not before:
            return
        asked = still = 0.0
        for weight, values, has_gradient in before:
            weighting = weight.numel() / len(values)
            asked += weighting * int(has_gradient.sum())
            still += weighting * int(((_sample(weight) == values) & has_gradient).sum())
        wide = sum(each.numel() for each in parameters_of(optimizer) if each.dtype not in _NARROW)
        rate, earlier = max(map(float, learning_rates(optimizer)), default=0.0), self._rate
        # During a warm-up the updates are still growing, and at the end of a decay they are meant to vanish.
        is_steady = 0.8 * earlier < rate <= earlier
        self._repeats = self._repeats + 1 if is_steady and still > _NEARLY_ALL * (asked + wide) else 0
        self._rate = rate
        if self._repeats >= _REPEATS:
            weight = before[0][0]
            self.report(
                f"Updates are rounded away: in {_REPEATS} steps, {still / asked:.0%} of the {dtype_name(weight.dtype)} "
                f"weights that had a gradient kept their exact value, at a learning rate of {number(rate)}",
                "Keep the weights in float32, and use torch.autocast for the speed.",
                self.facts.made_at(weight) or users_line(), weight, [("they are updated here", users_line())],
            )  # fmt: skip

    def op_recorded(self, op: Op, call: Call, outputs: list[Any]) -> None:
        if not (
            op.writes and op.name in ("lerp", "add", "copy") and outputs[0].dtype in _NARROW and op.inputs
        ):
            return
        average, source = outputs[0], op.inputs[-1]
        is_blend = op.name != "copy" or (source.maker is not None and source.maker.name in ("add", "lerp"))
        if not is_blend or op.outputs[0].learns or stored(average) is not average or average.numel() < 16:
            return
        trained = self.facts.trained()
        weights = [trained[each.parameter] for each in _near(source) if each.parameter in trained]
        # `weight.data` is no op, so only its memory shows whose it is.
        weights += [each for each in trained.values() if memory_of(each) == memory_of(call.tensors[-1])]
        if weights and weights[0].shape == average.shape and memory_of(weights[0]) != memory_of(average):
            now, (earlier, repeats) = _sample(average), self._averages.get(average.data_ptr(), (None, 0))
            differs = now != _sample(weights[0]).to(now)
            is_stuck = (
                earlier is not None
                and differs.float().mean() > 0.3
                and (now == earlier)[differs].float().mean() > _NEARLY_ALL
            )
            self._averages[average.data_ptr()] = now, (repeats + 1) * bool(is_stuck)
            if is_stuck and repeats:
                self.report(
                    f"A moving average in {dtype_name(average.dtype)} does not move: its updates left "
                    f"{float((now == earlier).float().mean()):.0%} of its values exactly as they were",
                    "Keep the average in float32.",
                    self.facts.made_at(average) if self.facts.ops.weights.node_of(average) else op.frame,
                    op, [("it is updated here", op.frame)],
                )  # fmt: skip


def _sample(tensor: Any) -> Any:
    flat = tensor.detach().reshape(-1)
    return flat[:: max(len(flat) // _SAMPLE, 1)].clone()


def _near(value: Value, depth: int = 3) -> Iterator[Value]:
    yield value
    for each in value.maker.inputs if depth and value.maker else ():
        yield from _near(each, depth - 1)
