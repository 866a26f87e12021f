"""The common ways in which a NaN or Inf comes about, each with its reason and its remedy.

An entry speaks only if the values of the run bear it out.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorstep.agent.why.birth import Birth, Cause
from tensorstep.agent.why.evidence import Run, first
from tensorstep.agent.why.walk import KEEP_A_LABEL, SPREADS, Lead, Trait, frame_of, largest, lead_at
from tensorstep.agent.why.wording import expression, number, op_name
from tensorstep.watch import op_names
from tensorstep.watch.explain import LARGEST, ctc_shortfall
from tensorstep.watch.op_names import names, plain_name
from tensorstep.wire.events import Reason

_SELECTS = names("where maskedfill index maskedselect nantonum nansum")
_LOADS = names("load_state_dict from_pretrained load load_file load_checkpoint")


def _with(text: str, lead: Lead | None, otherwise: str = "") -> str:
    return f"{text}, and {lead.text(otherwise)}" if lead else text


def _fix(lead: Lead | None, code: str, words: str) -> str:
    """The code, with the user's own expression in it, if that is known."""
    name = expression(lead.operand) if lead else ""
    if not name:
        return words
    is_whole = isinstance(
        ast.parse(name, mode="eval").body, (ast.Name, ast.Attribute, ast.Call, ast.Subscript)
    )
    return code.format(name if is_whole else f"({name})")


def _ignored_labels(birth: Birth) -> Cause | None:
    labels, ignored = birth.run.array(1), birth.run.node.attributes.get("ignore_index")
    if labels is None or not labels.size or ignored is None or (labels != int(ignored)).any():
        return None
    return Cause(
        f"every label is {number(int(ignored))}, which is ignored, so the mean over no labels is 0 ÷ 0",
        KEEP_A_LABEL,
        lead_at(birth.run.operands[1], (0,) * labels.ndim, Trait.VALUE),
    )


def _masked_row(birth: Birth) -> Cause | None:
    scores, attributes = birth.run.array(0), birth.run.node.attributes
    if scores is None or scores.ndim != len(birth.index) or not scores.ndim:
        return None
    axis = int(attributes.get("dim", attributes.get("axis", "-1")).strip("[](),")) % scores.ndim
    row = tuple(slice(None) if turn == axis else each for turn, each in enumerate(birth.index))
    if not np.isneginf(scores[row]).all():
        return None
    where = ", ".join(":" if turn == axis else str(each) for turn, each in enumerate(birth.index))
    mask = birth.mask
    return Cause(
        f"row [{where}] is masked entirely (all −Inf), so softmax has nothing to choose from",
        "leave one position of each row unmasked, or mask with a large finite number in place of −Inf",
        _full_row(birth),
        [Reason(f"because of the −Inf from {birth.called(mask)}", frame_of(mask))] if mask else (),
    )


def _full_row(birth: Birth) -> Lead | None:
    """In the mask of truth values from which the −Inf was made."""
    run = birth.mask and birth.run.evidence.latest(birth.mask.id)
    for operand in run.operands if run else ():
        mask = operand.array
        if mask is not None and mask.dtype == bool and mask.ndim > 1 and (row := first(mask.all(-1))):
            return lead_at(operand, (*row, 0), Trait.VALUE)
    return None


def _negative_target(birth: Birth) -> Cause | None:
    if (value := birth.at(1)) is None or value >= 0:
        return None
    lead, called = birth.lead(1, Trait.NEGATIVE), birth.called()
    advice = "pass probabilities as the target, or log-probabilities with log_target=True" * (
        called == "kl_div"
    )
    return Cause(_with(f"{called} takes the logarithm of a negative number", lead), advice, lead)


def _deviation_of_one(birth: Birth) -> Cause | None:
    values, output = birth.run.array(0), birth.output
    if values is None or output is None or values.size != output.size or not np.isfinite(values).all():
        return None
    return Cause(
        f"{birth.called()} of a single element divides by n − 1, which is 0",
        "pass correction=0, or avoid groups of one element (drop_last=True, if it is the last batch)",
    )


def _mean_of_nothing(birth: Birth) -> Cause | None:
    values = birth.run.array(0)
    if values is None or values.size:
        return None
    maker = birth.run.operands[0].maker
    while maker and maker.plumbing and maker.inputs and maker.inputs[0] and maker.inputs[0].node < maker.id:
        maker = birth.run.evidence.nodes[maker.inputs[0].node]
    selected = maker is not None and plain_name(maker.op) in ("index", "maskedselect")
    return Cause(
        "it takes the mean of an empty tensor, which is 0 ÷ 0",
        "skip this term when it has no elements, or divide its sum by max(count, 1)",
        reasons=[Reason("because this selects no elements", frame_of(maker))] if maker and selected else (),
    )


def _short_ctc_input(birth: Birth) -> Cause | None:
    arrays = [each.array for each in birth.run.operands if each.array is not None]
    text = ctc_shortfall(arrays)
    if text is None:
        return None
    built_at = birth.run.evidence.target.provenance.call_site(birth.run.node).built_at
    return Cause(
        text,
        "give the loss more frames (less pooling or stride along time), drop such samples, or pass zero_infinity=True",
        reasons=[Reason("and this loss was made without zero_infinity=True", built_at)] if built_at else (),
    )


def _determinant(birth: Birth) -> Cause | None:
    """PyTorch's logdet is slogdet, and then a NaN written wherever the sign is −1."""
    run, evidence = birth.run, birth.run.evidence
    if run.name == "linalgslogdet" and birth.value == -math.inf:
        return Cause(
            "the matrix is singular, so its determinant is 0, and the logarithm of that is −Inf",
            "add a small multiple of the identity to the matrix",
        )
    recent = [evidence.run(each) for each in range(max(run.position - 3, 0), run.position)]
    found = next((each for each in recent if each.name == "linalgslogdet"), None)
    if found is None or found.node.stack != run.node.stack or found.output is None or found.output.min() >= 0:
        return None
    matrix = found.operands[0].maker
    return Cause(
        "the determinant of the matrix is negative, and has no logarithm",
        "use torch.linalg.slogdet(...).logabsdet, or start from a matrix whose determinant is positive",
        reasons=[Reason(f"and the matrix is {birth.called(matrix)}, made here", frame_of(matrix))]
        if matrix and matrix.kind == "weight" and matrix.stack
        else (),
        subject="logdet",
    )


def _uninitialised(birth: Birth) -> Cause | None:
    return Cause(
        f"{birth.called()} leaves memory as it finds it, and no op was seen to write to it before it was read",
        "fill the tensor first, as torch.zeros or a function of torch.nn.init does",
    )


def _bad_checkpoint(birth: Birth) -> Cause | None:
    target, node = birth.run.evidence.target, birth.run.node
    if not target.info.runs_user_code:
        if node.kind != "weight" or target.info.format != "onnx":
            return None
        return Cause("the file already holds it", "export the model again, from weights that are finite")
    if node.kind == "op" and (birth.run.name not in ("copy", "set") or node.phase != "data"):
        return None
    for each in (node, *birth.path[:3]):
        if any(frame.function in _LOADS for frame in target.provenance.call_site(each).stack) and (
            each.phase == "data" and plain_name(each.op) in ("copy", "set")
        ):
            return Cause(
                "the checkpoint that is loaded here already holds it",
                "load an earlier checkpoint: this one was saved after its run had gone wrong",
                subject="a checkpoint",
            )
    return None


def _optimizer_setting(birth: Birth) -> Cause | None:
    settings = birth.optimizer if birth.run.node.phase == "optimizer" else None
    if settings is None or not birth.called().startswith(settings.name):
        return None
    rate, epsilon = settings.now.get("lr"), settings.now.get("eps")
    if isinstance(rate, float) and not math.isfinite(rate):
        given = settings.first_rate is not None and not math.isfinite(settings.first_rate)
        text = "because it was given so" if given else "because it was changed after the optimizer was made"
        return Cause(
            f"the learning rate is {number(rate)}",
            "" if given else "look for a 0 ÷ 0 in the schedule, as a warm-up or a decay of zero steps gives",
            reasons=[Reason(text, settings.frame)],
        )
    if not isinstance(epsilon, (int, float)) or (
        np.float16(epsilon) if birth.dtype == "float16" else epsilon
    ):
        return None
    port = op_names.DIVISOR_PORT.get(birth.run.name)
    if birth.run.operands and (port is None or birth.at(port) != 0):
        return None
    lost = f"eps={epsilon:g} is 0 in float16" if epsilon else "eps is 0"
    return Cause(
        f"{settings.name} divides by the root of the mean squared gradient plus eps, and both are 0",
        "keep the trained parameters in float32 (autocast gives the speed), or pass eps=1e-4"
        if epsilon
        else "pass an eps above 0, such as 1e-8",
        reasons=[Reason(f"because {lost}", settings.frame)],
    )


def _forward_run(birth: Birth, is_guilty: Callable[[np.ndarray], Any], port: int) -> Lead | None:
    """The element of the forward op's operand that this gradient belongs to."""
    forward = birth.run.node.forward
    for run in () if forward is None else birth.run.evidence.runs_of(forward):
        if (
            (array := run.array(port)) is not None
            and run.operands[port:]
            and (guilty := is_guilty(array)).any()
        ):
            same = birth.output is not None and array.shape == birth.output.shape and guilty[birth.index]
            lead = lead_at(run.operands[port], birth.index if same else first(guilty), Trait.ZERO)
            return lead and lead._replace(trait=Trait.VALUE if lead.value else Trait.ZERO)
    return None


def _infinite_slope(birth: Birth) -> Cause | None:
    forward = birth.run.evidence.nodes[birth.run.node.forward or 0]
    name, called = plain_name(forward.op), birth.called(forward)
    if name in ("acos", "asin", "atanh"):
        lead = _forward_run(birth, lambda values: np.abs(values) == 1, 0)
        advice = _fix(lead, "{}.clamp(-1 + 1e-6, 1 - 1e-6)", "clamp its input to just inside [−1, 1]")
        return lead and Cause(_with(f"the slope of {called} is infinite at ±1", lead), advice, lead)
    exponent = float(forward.attributes.get("exponent", "0.5"))
    lead = _forward_run(birth, lambda values: values == 0, int(name == "div"))
    # With a zero among its operands or none, a gradient that overflows has another reason.
    divides = (
        birth.at(1) == 0
        if birth.run.name == "div"
        else birth.run.name in ("pow", "reciprocal", "mul", f"{name}grad")
    )
    if (
        lead is None
        or exponent >= 1
        or not divides
        or (birth.run.name == "mul" and not math.isnan(birth.value))
    ):
        return None
    code = f"({{}} + {birth.epsilon}).sqrt()" if name == "sqrt" else f"add {birth.epsilon} to {{}} first"
    advice = _fix(lead, code, f"add a small number, such as {birth.epsilon}, to the input of {called}")
    return Cause(_with(f"the slope of {called} is infinite at 0", lead), advice, lead)


def _zero_divisor(birth: Birth) -> Cause | None:
    port = op_names.DIVISOR_PORT.get(birth.run.name, 1)
    if birth.at(port) != 0:
        return None
    lead = birth.lead(port, Trait.ZERO)
    text = "it divides 0 by 0" if port and birth.at(port - 1) == 0 else "it divides by 0"
    advice = _fix(
        lead,
        f"divide by ({{}} + {birth.epsilon})",
        f"add a small number, such as {birth.epsilon}, to the divisor",
    )
    integral = lead is not None and lead.operand.array is not None and lead.operand.array.dtype.kind in "iub"
    if integral:
        advice = _fix(lead, "divide by {}.clamp(min=1)", "keep the count that it divides by at 1 or more")
    if lead is None:
        return Cause(f"{text}, a plain number", "handle the case in which that number is 0")
    return Cause(f"{text}: {lead.text('the divisor')}", advice, lead)


def _outside_domain(birth: Birth) -> Cause | None:
    value, name, called = birth.at(0), birth.run.name, birth.called()
    if value is None or not math.isfinite(value):
        return None
    if name in ("acos", "asin", "atanh"):
        lead = birth.lead(0, Trait.VALUE)
        advice = _fix(lead, "{}.clamp(-1 + 1e-6, 1 - 1e-6)", "clamp its input to just inside [−1, 1]")
        by = f", which is {number(abs(value) - 1)} too far" * (1 < abs(value) < 1.001)
        text = _with(f"{called} is finite only between −1 and 1", lead) + by
        return Cause(text, advice * (abs(value) < 1.01), lead) if abs(value) >= 1 else None
    if value < 0 and math.isnan(birth.value):
        lead = birth.lead(0, Trait.NEGATIVE)
        floor = birth.epsilon if name.startswith("log") else "0"
        advice = _fix(lead, f"{{}}.clamp(min={floor})", f"clamp its input at {floor}")
        what = "a fractional power" if name == "pow" else name
        # A value far below zero is no rounding error, and a clamp would only hide it.
        return Cause(_with(f"{what} of a negative number is NaN", lead), advice * (value > -1e-2), lead)
    if value == 0:
        lead = birth.lead(0, Trait.ZERO)
        maker = plain_name(lead.operand.maker.op) if lead and lead.operand.maker else ""
        advice = {"softmax": "log_softmax", "sigmoid": "logsigmoid"}.get(maker, "") if name == "log" else ""
        return Cause(
            _with(f"{'a negative power' if name == 'pow' else name} of 0 is {number(birth.value)}", lead),
            f"use {advice} in place of {maker} and log"
            if advice
            else _fix(lead, f"{{}}.clamp(min={birth.epsilon})", f"keep its input at {birth.epsilon} or more"),
            lead,
        )
    return None


def _zero_times_mask(birth: Birth) -> Cause | None:
    values = [birth.at(0), birth.at(1)]
    if birth.mask is None or 0 not in values or not any(each and math.isinf(each) for each in values):
        return None
    return Cause(
        "it multiplies 0 by Inf",
        "select with where or masked_fill in place of multiplying, or use a large finite number in place of Inf",
        reasons=[Reason(f"because of the Inf from {birth.called(birth.mask)}", frame_of(birth.mask))],
    )


def _blow_up(birth: Birth) -> Cause | None:
    cause = _overflow(birth)
    if cause is None or (growth := birth.growth()) is None:
        return None
    reasons = [Reason(f"because training has blown up: {growth.text}")]
    settings = birth.run.evidence.target.provenance.optimizer(growth.layer or birth.run.node)
    if growth.layer is not None:
        reasons.append(Reason(growth.layer_text, frame_of(growth.layer)))
    if settings is None or not isinstance(rate := settings.now.get("lr"), float):
        return Cause(cause.text, "lower the learning rate, or clip the gradients", reasons=reasons)
    began = "" if settings.first_rate in (None, rate) else f", and began as {settings.first_rate:g}"
    reasons.append(Reason(f"and the learning rate of {settings.name} is {rate:g}{began}", settings.frame))
    advice = f"a lower learning rate, such as {rate / 10:g}, or clip the gradients"
    return Cause(cause.text, advice, reasons=reasons)


def _overflow(birth: Birth) -> Cause | None:
    run, limit = birth.run, LARGEST.get(birth.dtype)
    lead = largest(run, birth.index)
    if lead is None or limit is None or birth.output is None or not np.isinf(birth.output).any():
        return None
    if any(each.array is not None and np.isinf(each.array).any() for each in run.operands):
        return None
    # Anything smaller cannot be told from an op that has a pole there.
    if abs(lead.value) < (math.log(limit) if run.name in ("exp", "expm1", "sinh", "cosh") else limit**0.25):
        return None
    text = _with(f"the result is too large for {birth.dtype}, which ends at {limit:g}", lead)
    if run.name in ("add", "cast") and lead.value <= -0.99 * min(limit, LARGEST["float32"]):
        advice = "clamp the masked scores at the type's minimum, add the mask in float32, or mask with −1e4"
        return Cause(
            text, advice if run.name == "add" else "mask with the minimum of the narrower type", lead
        )
    if run.name == "exp":
        return Cause(
            text, "subtract the maximum first, as logsumexp and softmax do, or clamp the input", lead
        )
    if birth.dtype != "float16" or run.node.phase == "backward":
        return Cause(text, "", lead)
    if run.name == "cast":
        return Cause(text, "keep this tensor in float32 or bfloat16, or scale it down first", lead)
    return Cause(text, "run this op in float32 or bfloat16, or scale its input down", lead)


_Mechanism = Callable[[Birth], "Cause | None"]
_ANY: frozenset[str] = frozenset()

MECHANISMS: tuple[tuple[frozenset[str], _Mechanism], ...] = (
    (_ANY, _optimizer_setting),
    (_ANY, _bad_checkpoint),
    (op_names.UNINITIALISED, _uninitialised),
    (
        names("nlllossforward nllloss2dforward negativeloglikelihoodloss softmaxcrossentropyloss"),
        _ignored_labels,
    ),
    (names("softmax logsoftmax"), _masked_row),
    (SPREADS, _deviation_of_one),
    (names("mean reducemean mseloss smoothl1loss huberloss binarycrossentropy"), _mean_of_nothing),
    (names("xlogy"), _negative_target),
    (names("ctcloss"), _short_ctc_input),
    (names("linalgslogdet scalartensor where"), _determinant),
    (
        frozenset(f"gradient of {each}" for each in names("sqrt rsqrt pow log div acos asin atanh")),
        _infinite_slope,
    ),
    (names("div addcdiv reciprocal mod fmod remainder"), _zero_divisor),
    (names("sqrt rsqrt pow log log2 log10 acos asin atanh"), _outside_domain),
    (names("mul"), _zero_times_mask),
    (_ANY, _blow_up),
    (_ANY, _overflow),
)
"""The ops that each applies to. The first that speaks is taken."""


def cause_of(birth: Birth) -> Cause | None:
    forward, name = birth.run.node.forward, birth.run.name
    if forward is not None:
        name = f"gradient of {plain_name(birth.run.evidence.nodes[forward].op)}"
    causes = (mechanism(birth) for ops, mechanism in MECHANISMS if ops is _ANY or name in ops)
    return next(filter(None, causes), None)


def unused_branch(run: Run) -> Cause | None:
    """For a forward op whose NaN or Inf was dropped from the result, and still came back in its gradient."""
    runs = [run]
    for _ in range(4):
        runs = [reader for each in runs for reader in run.evidence.readers(each)][:16]
        if selector := next(
            (each.node for each in runs if each.name in _SELECTS and not each.entry.faulty), None
        ):
            target = run.evidence.target
            name = "indexing" if plain_name(selector.op) == "index" else op_name(target, selector)
            text = f"{name} drops it from the result, but not from the gradient, where 0 × NaN and 0 × Inf are NaN"
            advice = f"select or replace the bad elements before {op_name(target, run.node)}, not after it"
            return Cause(text, advice, reasons=[Reason(text, frame_of(selector))])
    return None
