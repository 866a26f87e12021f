"""The watchpoints that catch the usual faults of training, and keep quiet about what is normal.

They are rules rather than lists of nodes, so they also fit a graph that grows as its script runs.
"""

from __future__ import annotations

from dataclasses import replace

from tensorstep.graph.model import Program
from tensorstep.watch.conditions import RANGE_END, RANGE_START, UNSATURATED
from tensorstep.watch.op_names import MIXES_VALUES
from tensorstep.watch.rules import Rule
from tensorstep.watch.watchpoint import Watchpoint


def _ops(names: str, include: bool = True) -> Rule:
    return Rule(include, ops=frozenset(names.split()))


_TRAINED = Rule(role="weight", trainable=True)
_GRADIENTS = Rule(role="gradient")
_NO_INTEGERS = Rule(False, integers=True)
# Biases start as zeros, so their first updates dwarf them, and one that a norm follows gets no gradient.
_NO_BIASES = Rule(False, glob="*bias*")
_NO_VECTORS = Rule(False, vectors=True)
_NO_FRESH_MEMORY = _ops("empty empty_like empty_strided new_empty new_empty_strided", False)
_NO_FILLING = _ops("zero zeros zeros_like new_zeros full full_like new_full fill scalar_tensor", False)
# Masks, indices and optimizer state are zero or -Inf on purpose. What a layer computes is not.
_LAYERS = (
    Rule(ops=MIXES_VALUES, phase="forward"),
    Rule(role="activation"),
    _ops("log_softmax", False),
)


def _lenient(condition: str, parameters: dict[str, float], rules: list[Rule] | None = None) -> Watchpoint:
    return replace(Watchpoint.create(condition, parameters, rules), lenient=True)


def _activation(op: str, parameter: str, percentage: float, start: float, end: float) -> Watchpoint:
    parameters = {parameter: percentage, RANGE_START: start, RANGE_END: end}
    return _lenient("activation_range", parameters, [_ops(op)])


def recommended(program: Program, guarded: bool = False, script: bool = False) -> list[Watchpoint]:
    """Without those that match no node. A program that has no nodes yet gets them all.

    A `guarded` run gets only those that leave it at full speed. A `script` makes many harmless Infs, as in masks
    and under a loss scaler, so there origin tracing alone judges the ops that make one.
    """
    zeros = _lenient(
        "weight_initialization", {"zero_percentage_ge": 100}, [_TRAINED, _NO_BIASES, _NO_VECTORS]
    )
    if guarded:
        return [
            zeros,
            _lenient("tensor_overflow", {}, [_TRAINED, _GRADIENTS]),
            Watchpoint.create("loss_spike"),
        ]
    watchpoints = [
        zeros,
        _lenient(
            "weight_change_too_large", {"abs_mean_update_ratio_gt": 1}, [_TRAINED, _NO_BIASES, _NO_VECTORS]
        ),
        _lenient("weight_not_changed", {}, [_TRAINED, _NO_BIASES, *[_NO_VECTORS] * script]),
        _lenient(
            "gradient_vanishing",
            {"abs_mean_lt": 1e-9},
            [
                _GRADIENTS,
                _NO_VECTORS,
                _NO_INTEGERS,
                _NO_FILLING,
                _NO_FRESH_MEMORY,
                Rule(False, plumbing=True),
            ],
        ),
        *[_lenient("operator_overflow", {}, [Rule(), _NO_FRESH_MEMORY])] * (not script),
        _lenient("tensor_overflow", {}, [*_LAYERS, _TRAINED, _GRADIENTS, _NO_FRESH_MEMORY]),
        _lenient("tensor_all_zero", {"zero_percentage_ge": 100}, [*_LAYERS, _NO_INTEGERS]),
        *(_activation(op, "range_percentage_lt", 0.1, *bounds) for op, bounds in UNSATURATED.items()),
        _activation("Relu", "range_percentage_gt", 99.9, -1, 0),
    ]
    return [each for each in watchpoints if not program.nodes or each.covers_any(program)]
