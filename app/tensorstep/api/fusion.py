"""Plan the fusion of a model's ops."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from tensorstep.analysis.fusion.cost_model import Predictor
from tensorstep.analysis.fusion.planner import DEFAULT_BEAM, Planner
from tensorstep.wire.launch import Launch, Record


@dataclass(frozen=True)
class FusionGroup(Record):
    nodes: list[str]
    op_types: list[str]
    predicted_gain_us: float
    measured_gain_us: float | None
    spread_us: float | None
    within_noise: bool | None
    already_fused: str


def plan_fusion(
    model: str | os.PathLike[str],
    *,
    predictor: Predictor | None = None,
    beam: int = DEFAULT_BEAM,
    inputs: str | os.PathLike[str] | None = None,
    dims: Mapping[str, int] | None = None,
    threads: int | None = None,
    provider: str | None = None,
) -> list[FusionGroup]:
    """The best plan's groups. With a `predictor`, which stands for other hardware, they are not measured here."""
    launch = Launch(
        os.fspath(model), os.fspath(inputs) if inputs else None, dict(dims or {}), threads, provider=provider
    )
    with Planner(launch, predictor) as planner:
        planner.prepare()
        outcome = planner.plan(beam, prove=predictor is None)
    return [FusionGroup.from_json(each) for each in outcome.to_json()["groups"]]
