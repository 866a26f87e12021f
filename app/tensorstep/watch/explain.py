"""Say why an op made NaN or Inf, from its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tensorstep.watch.op_names import plain_name
from tensorstep.watch.stats import Stats, array_stats, is_numeric

LARGEST = {"float16": 65504.0, "bfloat16": 3.39e38, "float32": 3.40e38, "float64": 1.79e308}

Inputs = Sequence[np.ndarray]


def explain(op: str, inputs: Sequence[np.ndarray | None], output: np.ndarray, dtype: str) -> str:
    """A clause such as "18 of 32 inputs are negative". Inputs that were overwritten are None."""
    rule = _RULES.get(plain_name(op))
    known = [each for each in inputs if each is not None and is_numeric(each)]
    reason = None
    if rule is not None and known and inputs[0] is not None:
        try:
            with np.errstate(all="ignore"):
                reason = rule(known, output)
        except (ValueError, IndexError, TypeError):
            pass  # another op of the same name, whose inputs mean something else
    return reason or _overflow(known, output, dtype)


def describe_source(array: np.ndarray) -> str:
    return describe_faults(array_stats(array), "already ")


def describe_faults(stats: Stats, adverb: str = "") -> str:
    kind = "NaN or Inf" if stats.nan and stats.inf else "NaN" if stats.nan else "Inf"
    return _share(stats.nan + stats.inf, stats.size, "values", adverb + kind)


def _share(count: int, total: int, things: str, state: str) -> str:
    return f"{count:,} of {total:,} {things} {'is' if count == 1 else 'are'} {state}"


def _first(things: str, *tests: tuple[np.ndarray, str]) -> str | None:
    found = [_share(int(mask.sum()), mask.size, things, state) for mask, state in tests if mask.any()]
    return " and ".join(found) or None


def _places(output: np.ndarray, *tests: tuple[np.ndarray, str]) -> str | None:
    counts = [(int(np.broadcast_to(mask, output.shape).sum()), text) for mask, text in tests]
    return (
        " and ".join(f"{text} in {count:,} of {output.size:,} places" for count, text in counts if count)
        or None
    )


def _divide(inputs: Inputs, output: np.ndarray) -> str | None:
    top, bottom = inputs[0], inputs[1]
    return _places(
        output,
        ((top == 0) & (bottom == 0), "0 ÷ 0"),
        ((top != 0) & (bottom == 0), "division by zero"),
        (np.isinf(top) & np.isinf(bottom), "Inf ÷ Inf"),
    )


def _multiply(inputs: Inputs, output: np.ndarray) -> str | None:
    left, right = inputs[0], inputs[1]
    return _places(output, (((left == 0) & np.isinf(right)) | (np.isinf(left) & (right == 0)), "0 × Inf"))


def _add(inputs: Inputs, output: np.ndarray) -> str | None:
    return _places(output, (np.isinf(inputs[0]) & np.isinf(inputs[1]) & np.isnan(output), "Inf − Inf"))


def _power(inputs: Inputs, output: np.ndarray) -> str | None:
    base, exponent = inputs[0], inputs[1]
    return _places(
        output,
        ((base < 0) & (exponent != np.round(exponent)), "a negative base has a fractional exponent"),
        ((base == 0) & (exponent < 0), "zero has a negative exponent"),
    )


def _softmax(inputs: Inputs, output: np.ndarray) -> str | None:
    masked, broken = np.isneginf(inputs[0]), np.isnan(output)
    for axis in reversed(range(output.ndim)):
        rows = masked.all(axis)
        if rows.any() and np.array_equal(rows, broken.any(axis)):
            return _share(int(rows.sum()), rows.size, "rows", "masked entirely (all −Inf)")
    return _first("inputs", (np.isposinf(inputs[0]), "+Inf"))


def _root(inputs: Inputs, output: np.ndarray) -> str | None:
    return _first("inputs", (inputs[0] < 0, "negative"))


def _logarithm(inputs: Inputs, output: np.ndarray) -> str | None:
    return _first("inputs", (inputs[0] < 0, "negative"), (inputs[0] == 0, "zero"))


def _unit_interval(inputs: Inputs, output: np.ndarray) -> str | None:
    size = np.abs(inputs[0])
    return _first("inputs", (size > 1, "outside [−1, 1]"), ((size == 1) & np.isinf(output), "±1"))


def _mean_loss(inputs: Inputs, output: np.ndarray) -> str | None:
    scores, targets = inputs[0], inputs[1]
    if np.isfinite(scores).all() and targets.size and (targets == targets.flat[0]).all():
        return f"every target is {targets.flat[0]}, which is ignored, so the mean is 0 ÷ 0"
    return None


def ctc_shortfall(inputs: Inputs) -> str | None:
    """The inputs are the scores, the targets, and the lengths of both."""
    if len(inputs) != 4:
        return None
    targets, frames, lengths = inputs[1], inputs[2].ravel(), inputs[3].ravel()
    rows = np.split(targets, np.cumsum(lengths)[:-1]) if targets.ndim == 1 else targets
    for row, (padded, length, available) in enumerate(zip(rows, lengths, frames)):
        repeats = int((np.diff(padded[:length]) == 0).sum())
        if length + repeats > available:
            blanks = f" ({length} labels, and a blank for each of {repeats} repeated)" * bool(repeats)
            return f"the target in row {row} needs {length + repeats} frames{blanks}, and its input has {available}"
    return None


_RULES: dict[str, Callable[[Inputs, np.ndarray], str | None]] = {
    "sqrt": _root,
    "gather": lambda inputs, _: (
        "an index is out of range, for which it gives NaN" if np.isfinite(inputs[0]).all() else None
    ),
    "div": _divide,
    "addcdiv": lambda inputs, output: _divide(inputs[1:], output),
    "mul": _multiply,
    "pow": _power,
    "ctcloss": lambda inputs, _: ctc_shortfall(inputs),
    "reciprocal": lambda inputs, _: _first("inputs", (inputs[0] == 0, "zero")),
    "log1p": lambda inputs, _: _first("inputs", (inputs[0] <= -1, "−1 or less")),
    "acosh": lambda inputs, _: _first("inputs", (inputs[0] < 1, "below 1")),
    **dict.fromkeys(("log", "log2", "log10", "rsqrt"), _logarithm),
    **dict.fromkeys(("add", "sub", "rsub"), _add),
    **dict.fromkeys(("nlllossforward", "nllloss2dforward", "negativeloglikelihoodloss"), _mean_loss),
    **dict.fromkeys(("softmax", "logsoftmax"), _softmax),
    **dict.fromkeys(("acos", "asin", "atanh"), _unit_interval),
    **dict.fromkeys(
        ("mod", "fmod", "remainder"), lambda inputs, _: _first("divisors", (inputs[1] == 0, "zero"))
    ),
}


def _overflow(inputs: Inputs, output: np.ndarray, dtype: str) -> str:
    result = array_stats(output)
    sources = [array_stats(each) for each in inputs if each.dtype.kind in "fc"]
    reach = max((max(each.max, -each.min) for each in sources if each.min == each.min), default=0.0)
    text = _share(result.nan + result.inf, result.size, "results", "NaN" if not result.inf else "not finite")
    if any(each.inf for each in sources):
        return f"{text}, from inputs that hold Inf"
    if any(not each.size for each in inputs):
        return f"{text}, from an empty input"
    if result.inf and dtype in LARGEST and reach > 10:
        verb = "overflows" if result.nan + result.inf == 1 else "overflow"
        return (
            f"{result.nan + result.inf:,} of {result.size:,} results {verb} {dtype}, which ends at "
            f"{LARGEST[dtype]:g}; the inputs reach {reach:.4g}"
        )
    return f"{text}, from finite inputs of size up to {reach:.4g}" if sources else text
