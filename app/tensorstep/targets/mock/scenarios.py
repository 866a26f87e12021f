"""The settings of a training run. Each scenario gets one of them wrong, and the arithmetic does the rest."""

from __future__ import annotations

from dataclasses import dataclass, field

from tensorstep.errors import TensorstepError
from tensorstep.wire.launch import DEMO_SCENARIOS


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    batch_size: int = 32
    learning_rate: float = 0.03
    momentum: float = 0.8
    eval_every: int = 5
    layer_rates: dict[str, float] = field(default_factory=dict)
    """Layers that have a learning rate of their own."""
    bias_means: dict[str, float] = field(default_factory=dict)
    """Layers whose biases do not start around zero."""
    left_out: tuple[str, ...] = ()
    """Trainable weights that the optimizer is not given."""
    blank_records: tuple[int, ...] = ()
    """Training images that are black all over."""


SCENARIOS = {
    "healthy": Settings(),
    # A blank image has no spread, so standardising it is 0 ÷ 0.
    "nan": Settings(blank_records=(150,)),
    # Each update overshoots, and the larger weights make the next gradient larger still.
    "exploding": Settings(layer_rates={"fc2": 3e5}),
    # The updates push fc1's Tanh onto its flat ends, and no gradient gets past it.
    "vanishing": Settings(layer_rates={"fc1": 14.0}),
    # No input outweighs this bias, and a Relu that is off gets no gradient to bring it back.
    "dead-relu": Settings(bias_means={"conv2": -20.0}),
    "frozen-weight": Settings(left_out=("conv2.weight",)),
}


def settings_for(target: str) -> Settings:
    """From `demo` or `demo:SCENARIO`."""
    _, colon, name = target.partition(":")
    if not colon:
        return SCENARIOS["healthy"]
    if name not in DEMO_SCENARIOS:
        raise TensorstepError(
            f"The demo has no scenario {name!r:.60}; its scenarios are {', '.join(DEMO_SCENARIOS)}."
        )
    return SCENARIOS[name]
