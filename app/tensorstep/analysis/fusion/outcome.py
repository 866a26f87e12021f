"""What the planner finds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorstep.graph.model import Program
from tensorstep.queries.text import count_text
from tensorstep.wire.timing import Timing


@dataclass
class Group:
    ops: tuple[int, ...]
    op_types: tuple[str, ...]
    predicted_gain: float
    """In microseconds, as all times here."""
    predicted_unfused: float
    already_fused: str
    """Whether the runtime fuses it in the whole model: yes, partly or no."""
    timing: Timing | None = None

    def measured_text(self) -> str:
        if (timing := self.timing) is None:
            return "not measured"
        text = f"{timing.gain_text}, {timing.speed_up:.2f}×"
        return text + (", within noise" if timing.is_noise else ", slower" * (timing.gain < 0))


def gain_left(plan: list[Group]) -> float:
    """At most, as the runtime has part of some groups fused."""
    return sum(each.predicted_gain for each in plan if each.already_fused != "yes")


def headline(plan: list[Group]) -> str:
    if not plan:
        return "No group is predicted to gain from fusing."
    left = [each for each in plan if each.already_fused != "yes"]
    had = f"{sum(each.predicted_gain for each in plan) - gain_left(plan):,.1f} µs"
    if not left:
        groups = count_text(len(plan), "group")
        return f"Nothing is left to gain: ONNX Runtime already fuses the {groups} worth fusing, which saves {had} a run."
    bound = "Up to " * any(each.already_fused == "partly" for each in left)
    text = f"{bound}{gain_left(plan):,.1f} µs a run are still to be gained, by fusing {count_text(len(left), 'group')}."
    return text + f" ONNX Runtime already fuses {len(plan) - len(left):,} more, which saves {had}." * (
        left != plan
    )


class Chain(NamedTuple):
    """Ops that the runtime leaves unfused."""

    ops: tuple[int, ...]
    op_types: tuple[str, ...]
    saved_bytes: int
    """An estimate of the memory traffic that one kernel would save."""


class LeftOut(NamedTuple):
    ops: tuple[int, ...]
    reason: str


@dataclass
class Outcome:
    program: Program
    plans: list[list[Group]]
    """The best first, and in each the group that gains most."""
    chains: list[Chain] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def names(self, ops: tuple[int, ...]) -> list[str]:
        return [self.program.nodes[op].name for op in ops]

    def to_json(self) -> dict[str, Any]:
        return {
            "headline": headline(self.plans[0]),
            "gain_left_us": gain_left(self.plans[0]),
            "groups": [self._group(each) for each in self.plans[0]],
            "plans": [
                {
                    "predicted_gain_us": sum(each.predicted_gain for each in plan),
                    "groups": [self.names(each.ops) for each in plan],
                }
                for plan in self.plans
            ],
            "chains": [
                {
                    "nodes": self.names(each.ops),
                    "op_types": each.op_types,
                    "estimated_bytes_saved": each.saved_bytes,
                }
                for each in self.chains
            ],
            "left_unfused": [
                {"nodes": self.names(each.ops), "reason": each.reason} for each in self.left_out
            ],
            "notes": self.notes,
        }

    def _group(self, group: Group) -> dict[str, Any]:
        timing = group.timing
        return {
            "nodes": self.names(group.ops),
            "op_types": list(group.op_types),
            "predicted_gain_us": group.predicted_gain,
            "predicted_unfused_us": group.predicted_unfused,
            "measured_gain_us": timing and timing.gain,
            "measured_unfused_us": timing and timing.unfused,
            "spread_us": timing and timing.spread,
            "within_noise": timing and timing.is_noise,
            "already_fused": group.already_fused,
        }
