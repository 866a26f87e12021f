"""Every condition, declared once. The dialog, `--watch`, watchpoint files and the manual all read this."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.watch.stats import BORN_HERE, CHANGE_ATOL, RATIO_EPSILON

COLLECTIONS = ("tensor", "weight", "gradient", "activation", "loss")
RANGE_START, RANGE_END = "range_start_inclusive", "range_end_inclusive"
UNSATURATED = {
    "Tanh": (math.tanh(-8.8), math.tanh(8.8)),
    "Sigmoid": (1 / (1 + math.exp(16.2)), 1 / (1 + math.exp(-16.2))),
}
"""The outputs between the inputs past which each function is constant in float32."""
_COMPARISONS = {">": operator.gt, "<": operator.lt, "≥": operator.ge, "≤": operator.le}


@dataclass(frozen=True)
class Parameter:
    """A threshold that a condition can take, and the statistic that is compared with it."""

    name: str
    statistic: str
    sign: str = ""
    measure: Callable[[Any], Any] | None = None
    """From one `Stats`, or from a record array of them. None where the values themselves are needed."""
    default: float | None = None
    low: float = -math.inf
    high: float = math.inf
    low_allowed: bool = True
    supports: tuple[Parameter, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.statistic} {self.sign}".strip()

    @property
    def allowed(self) -> str:
        if self.high < math.inf:
            return f"a number from {self.low:g} to {self.high:g}"
        if self.low > -math.inf:
            return f"a finite number {'of at least' if self.low_allowed else 'above'} {self.low:g}"
        return "a finite number"

    def met(self, actual: Any, threshold: float) -> Any:
        return _COMPARISONS[self.sign](actual, threshold)

    def validate(self, value: Any) -> float:
        is_number = isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < 1.7e308
        if is_number and self.low <= value <= self.high and (self.low_allowed or value > self.low):
            return float(value)
        raise TensorstepError(f"{self.name} must be {self.allowed}, not {value!r:.40}.")


@dataclass(frozen=True)
class Condition:
    """A kind of check, such as `tensor_too_large`. A `Watchpoint` applies one to some nodes."""

    id: str
    collection: str
    title: str
    detects: str
    advice: str
    parameters: tuple[Parameter, ...] = ()
    """The user picks one."""
    flag: Callable[[Any], Any] | None = None
    """For a condition without parameters: whether it is met. NaN and Inf are no error for these."""
    compares_steps: bool = False
    initial_only: bool = False
    finds_spikes: bool = False
    """It judges a value against those before it, with `RecentLosses`."""
    fixed: tuple[tuple[str, float], ...] = ()
    """MindInsight's hidden parameters, accepted so that its settings carry over."""

    @property
    def needs_only_finiteness(self) -> bool:
        return self.flag in (_overflowed, _made_overflow)

    def validate(self, given: Mapping[str, object]) -> dict[str, float]:
        """The parameters as floats, with the chosen one first and its default filled in."""
        given = dict(given)
        for name, value in self.fixed:
            # MindSpore's checker ignores the epsilon that it is sent, too.
            if given.pop(name, value) != value and name != "epsilon":
                raise TensorstepError(f"{name} is fixed at {value:g} for {self.id}.")
        choices = ", ".join(each.name for each in self.parameters)
        known = {each.name for main in self.parameters for each in (main, *main.supports)}
        for name in given.keys() - known:
            takes = f"it takes one of {choices}" if choices else "it takes none"
            raise TensorstepError(f"{self.id} has no parameter '{name}': {takes}.")
        if not self.parameters:
            return {}
        chosen = [each for each in self.parameters if each.name in given]
        if len(chosen) > 1:
            raise TensorstepError(f"{self.id} takes one of {chosen[0].name} and {chosen[1].name}, not both.")
        main = chosen[0] if chosen else self.parameters[0]
        if not chosen and main.default is None:
            raise TensorstepError(f"{self.id} needs one of {choices}.")
        values = {main.name: main.validate(given.pop(main.name, main.default))}
        for support in main.supports:
            if support.name not in given:
                raise TensorstepError(f"{main.name} needs both {RANGE_START} and {RANGE_END}.")
            values[support.name] = support.validate(given.pop(support.name))
        for name in given:
            raise TensorstepError(f"{name} does not go with {main.name}.")
        if main.supports and values[RANGE_START] > values[RANGE_END]:
            raise TensorstepError(f"{RANGE_START} must not be above {RANGE_END}.")
        return values


def _size_parameters(suffix: str, sign: str) -> tuple[Parameter, ...]:
    return (
        Parameter(f"abs_mean_{suffix}", "mean magnitude", sign, operator.attrgetter("abs_mean"), low=0),
        *(
            Parameter(f"{name}_{suffix}", name, sign, operator.attrgetter(name))
            for name in ("max", "min", "mean")
        ),
    )


def _overflowed(stats: Any) -> Any:
    return stats.nan + stats.posinf + stats.neginf > 0


def _made_overflow(stats: Any) -> Any:
    return stats.born & BORN_HERE > 0


def _update_ratio(suffix: str, sign: str, default: float) -> Parameter:
    measure = operator.attrgetter("update_ratio")
    return Parameter(f"abs_mean_update_ratio_{suffix}", "update ratio", sign, measure, default, low=0)


_LARGE, _SMALL = _size_parameters("gt", ">"), _size_parameters("lt", "<")
_ZEROS = Parameter("zero_percentage_ge", "% of zeros", "≥", lambda s: 100 * s.zeros / s.size, 100, 0, 100)
_BOUNDS = (Parameter(RANGE_START, "range start"), Parameter(RANGE_END, "range end"))
_RANGE = (
    Parameter("range_percentage_lt", "% in range", "<", low=0, high=100, supports=_BOUNDS),
    Parameter("range_percentage_gt", "% in range", ">", low=0, high=100, supports=_BOUNDS),
    Parameter("max_min_lt", "max − min", "<", lambda s: s.max - s.min, low=0, low_allowed=False),
    Parameter("max_min_gt", "max − min", ">", lambda s: s.max - s.min, low=0),
)
_EPSILON = (("epsilon", RATIO_EPSILON),)

_DECLARED = (
    Condition(
        "tensor_overflow", "tensor", "Tensor overflow", "A tensor holds NaN or ±Inf.",
        "Follow its inputs back to the first tensor that is not finite.", flag=_overflowed,
    ),
    Condition(
        "operator_overflow", "tensor", "Operator overflow", "An op makes NaN or ±Inf out of finite inputs.",
        "Check this op's inputs for zeros, negatives or values too large for the dtype.",
        flag=_made_overflow,
    ),
    Condition(
        "tensor_too_large", "tensor", "Tensor too large", "A tensor's values rise above a threshold.",
        "Check the scale of the inputs, and whether a normalisation is missing.", _LARGE,
    ),
    Condition(
        "tensor_too_small", "tensor", "Tensor too small", "A tensor's values fall below a threshold.",
        "Check the scale of the inputs and weights; in float16, small values flush to zero.", _SMALL,
    ),
    Condition(
        "tensor_all_zero", "tensor", "Tensor all zero", "A tensor is all, or mostly, zeros.",
        "Look just before it for a dead activation, a mask or an underflow.", (_ZEROS,),
    ),
    Condition(
        "tensor_range", "tensor", "Tensor range",
        "Too many or too few values lie in a range, or they spread too much or too little.",
        "Compare its histogram with the range that you expected.", _RANGE,
    ),
    Condition(
        "breakpoint", "tensor", "Breakpoint", "The node has run, whatever its values.",
        "Read its tensors, then continue.", flag=lambda s: s.size >= 0,
    ),
    Condition(
        "weight_initialization", "weight", "Weight initialisation",
        "A weight starts out as zeros, or with extreme values. Checked before the first step only.",
        "Initialise this layer at random, scaled to its number of inputs.", (_ZEROS, _LARGE[1], _SMALL[2]),
        initial_only=True,
    ),
    Condition(
        "weight_overflow", "weight", "Weight overflow", "A weight holds NaN or ±Inf.",
        "Check its gradient and the optimizer's state in this step.", flag=_overflowed,
    ),
    Condition(
        "weight_too_large", "weight", "Weight too large", "A weight's values rise above a threshold.",
        "Lower the learning rate, or add weight decay.", _LARGE,
    ),
    Condition(
        "weight_too_small", "weight", "Weight too small", "A weight's values fall below a threshold.",
        "Check its initialisation, and whether weight decay is too strong.", _SMALL,
    ),
    Condition(
        "weight_change_too_large", "weight", "Weight change too large",
        "One step moves a weight by too large a share of its size.",
        "Lower the learning rate, warm it up, or clip the gradients.", (_update_ratio("gt", ">", 0.1),),
        compares_steps=True, fixed=_EPSILON,
    ),
    Condition(
        "weight_change_too_small", "weight", "Weight change too small",
        "One step moves a weight by too small a share of its size.",
        "Raise the learning rate, or check whether its gradient vanishes.", (_update_ratio("lt", "<", 1e-4),),
        compares_steps=True, fixed=_EPSILON,
    ),
    Condition(
        "weight_not_changed", "weight", "Weight not changed", "A step leaves every value of a weight as it was.",
        "Check that the optimizer was given this weight, and that a gradient reaches it.",
        (Parameter("rtol", "relative change", "≤", operator.attrgetter("rtol_needed"), 1e-5, low=0),),
        compares_steps=True, fixed=(("atol", CHANGE_ATOL), ("equal_nan", 0)),
    ),
    Condition(
        "gradient_exploding", "gradient", "Gradient exploding", "A gradient holds NaN or ±Inf.",
        "Lower the learning rate or the loss scale, or clip the gradients.", flag=_overflowed,
    ),
    Condition(
        "gradient_too_large", "gradient", "Gradient too large", "A gradient's values rise above a threshold.",
        "Clip the gradients, and check this step's batch for outliers.", _LARGE,
    ),
    Condition(
        "gradient_vanishing", "gradient", "Gradient vanishing", "A gradient's values fall below a threshold.",
        "Look between here and the loss for a saturated activation or tiny weights.", _SMALL,
    ),
    Condition(
        "activation_range", "activation", "Activation range",
        "An activation is saturated or dead: too many or too few of its values lie in a range.",
        "Scale down or normalise this layer's input, and check its bias.", _RANGE,
    ),
    Condition(
        "loss_spike", "loss", "Loss spike", "A loss jumps far above its recent values.",
        "Check this batch's records and labels. If they are sound, lower the learning rate or clip the gradients.",
        (Parameter("noise_ratio_gt", "rise / noise", ">", default=5, low=0, low_allowed=False),),
        finds_spikes=True,
    ),
)  # fmt: skip
CONDITIONS = {condition.id: condition for condition in _DECLARED}


def condition_named(name: object) -> Condition:
    if isinstance(name, str) and name.strip().lower() in CONDITIONS:
        return CONDITIONS[name.strip().lower()]
    import difflib

    close = difflib.get_close_matches(str(name)[:60], CONDITIONS, 1)
    hint = f"did you mean {close[0]}?" if close else f"the conditions are {', '.join(CONDITIONS)}."
    raise TensorstepError(f"There is no condition {name!r:.60}; {hint}")
