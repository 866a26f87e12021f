"""A watchpoint: a condition with its parameters over a set of nodes, and how it judges a tensor."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.watch import stats as codes
from tensorstep.watch.conditions import (
    CONDITIONS,
    RANGE_END,
    RANGE_START,
    UNSATURATED,
    Condition,
    Parameter,
    condition_named,
)
from tensorstep.watch.rules import Rule, covers
from tensorstep.watch.stats import Stats

_REASONS = {
    codes.HAS_NAN: "it holds NaN",
    codes.HAS_INF: "it holds Inf",
    codes.NO_PREVIOUS: "there is no previous value",
    codes.PREVIOUS_NOT_FINITE: "the previous value holds NaN or Inf",
    codes.PREVIOUS_RESIZED: "the previous value has another size",
    codes.PREVIOUS_NOT_KEPT: "the previous value did not fit the value budget",
}


class Verdict(NamedTuple):
    """A hit, or with `error` set, a tensor that could not be checked."""

    actual: float | None = None
    error: int = 0


def error_text(error: int) -> str:
    return "could not be checked: " + " and ".join(text for bit, text in _REASONS.items() if error & bit)


def error_bits(condition: Condition, stats: Stats) -> Any:
    """Why a threshold cannot be checked, or 0. The fields of `stats` may be numbers or arrays of them."""
    error = codes.HAS_NAN * (stats.nan > 0) | codes.HAS_INF * (stats.inf > 0)
    if condition.compares_steps:
        has_numbers = (error > 0) | (stats.min == stats.min)
        error = error | stats.previous * has_numbers
    return error


def default_rules(condition: Condition, glob: str = "") -> tuple[Rule, ...]:
    if condition.collection == "loss":
        return (Rule(glob=glob, losses=True),)
    return (Rule(glob=glob, role="" if condition.collection == "tensor" else condition.collection),)


@dataclass(frozen=True)
class Watchpoint:
    """A condition, its threshold and the rules that pick its nodes.

    It is immutable, so any thread may hold one. The agent judges each tensor with a copy that it was sent.
    """

    condition: Condition
    parameters: dict[str, float]
    rules: tuple[Rule, ...]
    enabled: bool = True
    id: int = 0
    """Given by the session, from 1 up, and never reused."""
    lenient: bool = False
    """It passes over what is so by design, as the recommended ones do."""

    @classmethod
    def create(
        cls,
        condition: object,
        parameters: Mapping[str, object] | None = None,
        rules: Sequence[Rule] | None = None,
    ) -> Watchpoint:
        declared = condition_named(condition)
        values = declared.validate(parameters or {})
        return cls(declared, values, default_rules(declared) if rules is None else tuple(rules))

    @classmethod
    def parse(cls, text: str) -> Watchpoint:
        """From `CONDITION[:PARAM=VALUE,...][@GLOB]`."""
        head, at, glob = text.partition("@")
        name, _, listed = head.partition(":")
        condition = condition_named(name)
        if at and not glob.strip():
            raise TensorstepError(f"The watchpoint '{text}' has no pattern after its @.")
        parameters: dict[str, float] = {}
        for pair in filter(str.strip, listed.split(",")):
            key, _, value = (part.strip() for part in pair.partition("="))
            if key in parameters:
                raise TensorstepError(f"The watchpoint '{text}' sets {key} twice.")
            try:
                parameters[key] = float(value)
            except ValueError:
                raise TensorstepError(
                    f"In the watchpoint '{text}', '{pair.strip()}' is not PARAM=NUMBER (decimals take a point)."
                ) from None
        return cls.create(condition.id, parameters, default_rules(condition, glob.strip()))

    @cached_property
    def parameter(self) -> Parameter | None:
        return next((each for each in self.condition.parameters if each.name in self.parameters), None)

    @property
    def threshold(self) -> float | None:
        return self.parameters[self.parameter.name] if self.parameter else None

    @property
    def limit_text(self) -> str:
        """Such as `max > 100`; empty for a condition without parameters."""
        if self.parameter is None:
            return ""
        text = f"{self.parameter.label} {self.threshold:g}"
        if self.parameter.supports:
            start, end = self.parameters[RANGE_START], self.parameters[RANGE_END]
            named = [f"of {op} not saturated" for op, ends in UNSATURATED.items() if ends == (start, end)]
            return text.replace("in range", named[0] if named else f"in [{start:.8g}, {end:.8g}]")
        return text

    @property
    def summary(self) -> str:
        return ": ".join(filter(None, (self.condition.title, self.limit_text)))

    @property
    def where_text(self) -> str:
        """The pattern, scope, node or op that it is confined to, where there is only one."""
        if len(self.rules) != 1 or not (rule := self.rules[0]).include:
            return ""
        names = [*filter(None, (rule.glob, rule.scope)), *rule.nodes, *rule.ops]
        return names[0] if len(names) == 1 else ""

    def same_as(self, other: Watchpoint) -> bool:
        """Whether both check the same thing on the same nodes."""
        return (self.condition, self.parameters, self.rules) == (
            other.condition,
            other.parameters,
            other.rules,
        )

    def covers_any(self, program: Program) -> bool:
        return any(covers(self.rules, node, program) for node in program.nodes)

    def needs_tracing(self, program: Program) -> bool:
        """Whether it may cover more than the weights, their gradients and the losses, which the guard shows."""
        return not all(rule.spares_ops(program) for rule in self.rules if rule.include)

    def judge(self, stats: Stats, count_in_range: Callable[[float, float], int]) -> Verdict | None:
        condition, parameter = self.condition, self.parameter
        if self.lenient and stats.born & codes.BY_DESIGN:
            return None
        if parameter is None:
            assert condition.flag is not None
            return Verdict() if condition.flag(stats) else None
        if condition.finds_spikes:
            return None  # one value cannot tell
        if error := error_bits(condition, stats):
            return Verdict(error=int(error))
        if stats.min != stats.min:
            return None  # empty, or text
        if parameter.measure is not None:
            actual = parameter.measure(stats)
        else:
            actual = (
                100 * count_in_range(self.parameters[RANGE_START], self.parameters[RANGE_END]) / stats.size
            )
        return Verdict(actual) if parameter.met(actual, self.parameters[parameter.name]) else None

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "condition": self.condition.id,
            "parameters": self.parameters,
            "rules": [rule.to_json() for rule in self.rules],
            "enabled": self.enabled,
            "lenient": self.lenient,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Watchpoint:
        rules = tuple(Rule.from_json(rule) for rule in data["rules"])
        lenient = bool(data.get("lenient"))
        return cls(
            CONDITIONS[data["condition"]], data["parameters"], rules, data["enabled"], data["id"], lenient
        )
