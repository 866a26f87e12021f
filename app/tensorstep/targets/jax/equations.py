"""JAX's equations in one form, whether they come from a jaxpr or ran eagerly, and what they are called."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import Any, NamedTuple

import jax
from jax.extend.core import Literal

from tensorstep.targets.script.frames import Position, is_ours
from tensorstep.watch.op_names import names

MARK = "tensorstep "
"""Begins the name that a `name` equation gives to a weight, a gradient or a loss."""
CALLS = {
    "jit": "jaxpr", "remat2": "jaxpr", "closed_call": "call_jaxpr", "call": "call_jaxpr", "scan": "jaxpr",
    "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr", "shard_map": "jaxpr",
}  # fmt: skip
"""The primitives that run one jaxpr, and the parameter that holds it."""
NESTING = frozenset((*CALLS, "cond", "while"))
HANDS_ON = names(
    "name stop_gradient copy sharding_constraint reshard device_put pvary pcast optimization_barrier stage"
)
PLUMBING = names("reshape broadcast_in_dim squeeze expand_dims transpose iota")
_OP_NAMES = {
    "convert_element_type": "cast", "integer_pow": "pow", "dot_general": "matmul", "broadcast_in_dim": "expand",
    "add_any": "add", "logistic": "sigmoid", "max": "maximum", "min": "minimum", "concatenate": "concat",
    "conv_general_dilated": "conv", "rem": "remainder", "psum_invariant": "psum",
}  # fmt: skip
_JAX = os.path.dirname(jax.__file__) + os.sep
_CALLEE = re.compile(r"(?:self\.)?([\w.]+(?:\[\d+\])?)\)?\(")


class Equation(NamedTuple):
    """One that ran eagerly. It has the fields of a `JaxprEqn` that are needed here."""

    primitive: Any
    params: dict[str, Any]
    invars: list[Any]
    outvars: list[Any]
    name_stack: Any
    frames: tuple[tuple[CodeType, int], ...]
    results: Sequence[Any] | None = None
    """With these it is not run again."""
    name: str = ""
    """Of a function of JAX's own that is shown as one op."""
    effects: tuple[Any, ...] = ()


class Variable:
    __slots__ = ("aval",)

    def __init__(self, aval: Any) -> None:
        self.aval = aval


class EagerJaxpr(NamedTuple):
    """Stands in for a jaxpr around equations that ran eagerly."""

    invars: list[Variable]
    eqns: list[Equation]
    outvars: list[Variable]
    constvars: tuple[()] = ()


def is_jax(file: str) -> bool:
    return file.startswith(_JAX)


def is_literal(variable: Any) -> bool:
    return isinstance(variable, Literal)


def is_float(aval: Any) -> bool:
    return _is_float(getattr(aval, "dtype", None))


@lru_cache(maxsize=64)
def _is_float(dtype: Any) -> bool:
    return dtype is not None and bool(jax.dtypes.issubdtype(dtype, jax.numpy.inexact))


def frames_of(traceback: Any) -> tuple[tuple[CodeType, int], ...]:
    """Innermost first, without JAX's and ours."""
    if traceback is None:
        return ()
    return tuple(
        each
        for each in zip(*traceback.raw_frames())
        if not (is_jax(each[0].co_filename) or is_ours(each[0].co_filename))
    )


@lru_cache(maxsize=8192)
def position_of(code: CodeType, offset: int) -> Position:
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return code.co_filename, line or code.co_firstlineno, code.co_name


def op_of(equation: Any) -> str:
    name = getattr(equation, "name", "") or equation.primitive.name
    if name == "select_n" and len(equation.invars) == 3:
        return "where"
    return _OP_NAMES.get(name, name.lstrip("_"))


def attributes_of(equation: Any) -> dict[str, str]:
    found = {
        name: str(value)[:80]
        for name, value in equation.params.items()
        if isinstance(value, (int, float, str, tuple)) and not hasattr(equation, "results")
    }
    return {"exponent": found["y"]} if equation.primitive.name == "integer_pow" and found else found


def transform_of(name_stack: Any) -> str:
    """Of jvp and transpose, the outermost."""
    stack = (each.name for each in name_stack.stack if type(each).__name__ == "Transform")
    return next((name for name in stack if name in ("jvp", "transpose")), "")


def scope_of(name_stacks: Sequence[Any], frames: Sequence[tuple[CodeType, int]]) -> tuple[str, ...]:
    """Linen names its modules. For other libraries, each `__call__` goes by what its caller calls it."""
    named = [each.name for stack in name_stacks for each in stack.stack if type(each).__name__ == "Scope"]
    named = [part for name in named if not name.startswith("eqx.") for part in name.split("/") if part]
    if named:
        return tuple(named)
    scope = []
    for inner, (code, _) in reversed(list(enumerate(frames))):
        if code.co_name == "__call__" and not _is_wrapper(code):
            callers = (each for each in frames[inner + 1 :] if not _is_wrapper(each[0]))
            owner = getattr(code, "co_qualname", "").rpartition(".")[0].rpartition(".")[2]
            scope.append(_callee(*next(callers, (code, -1))) or owner or "module")
    return tuple(scope)


def _is_wrapper(code: CodeType) -> bool:
    file = code.co_filename.replace(os.sep, "/")
    return (
        "-packages/" in file and not re.search("/nn/|/models/|/layers/", file)
    ) or "/contextlib.py" in file


@lru_cache(maxsize=4096)
def _callee(code: CodeType, offset: int) -> str:
    """`body` for a call that is written `self.body(x)`. Other names may be a loop's variable, and say little."""
    if offset < 0 or not hasattr(code, "co_positions"):
        return ""
    line, _, column, _ = next(islice(code.co_positions(), offset // 2, None), (None, None, None, None))
    text = linecache.getline(code.co_filename, line or 0)[column or 0 :]
    found = _CALLEE.match(text.partition("vmap(")[2] if text.startswith(("jax.vmap(", "vmap(")) else text)
    return found[1] if found and found[0].startswith("self.") else ""
