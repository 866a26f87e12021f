"""`tensorstep fuse`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from tensorstep.analysis.fusion.outcome import Chain, Group, Outcome
from tensorstep.analysis.fusion.planner import Planner
from tensorstep.cli.output import say, say_json
from tensorstep.cli.progress import progress_bar
from tensorstep.session.describe import bytes_text, count_text
from tensorstep.session.whole_file import refuse_to_overwrite, replacing
from tensorstep.wire.launch import Launch

_LISTED = 12
_Row = TypeVar("_Row", Group, Chain)
_ALREADY = {
    "yes": "the runtime already fuses it",
    "partly": "the runtime fuses part of it",
    "no": "the runtime leaves it unfused",
}


def run_fuse(
    launch: Launch, beam: int, calibration_seconds: float | None, libsvm: Path | None, as_json: bool
) -> None:
    if libsvm is not None:
        refuse_to_overwrite(libsvm, launch.target, launch.inputs)
    with Planner(launch) as planner, progress_bar() as progress:
        planner.prepare(progress, calibration_seconds)
        outcome = planner.plan(beam, progress)
    if libsvm is not None:
        with replacing(libsvm) as file:
            for sample in planner.timed:
                numbers = (
                    f"{index}:{value:.9g}" for index, value in enumerate(sample.features.vector(), 1) if value
                )
                file.write(f"{sample.timing.fused:.3f} {' '.join(numbers)}\n".encode())
    if as_json:
        say_json(outcome.to_json())
    else:
        _print(outcome)


def _print(outcome: Outcome) -> None:
    best = outcome.plans[0]
    total = sum(each.predicted_gain for each in best)
    say(
        f"{count_text(len(best), 'group')} worth fusing, predicted to save {total:,.0f} µs a run."
        if best
        else "No group is predicted to gain from fusing."
    )
    for group, name in _kinds(outcome, best):
        say(f"  {name}")
        gains = f"predicted {group.predicted_gain:,.1f} µs; measured {group.measured_text()}"
        say(f"    {gains}; {_ALREADY[group.already_fused]}")
    if outcome.chains:
        say()
        say(
            "Chains that the runtime leaves unfused, with an estimate of the memory traffic that a custom kernel would save:"
        )
        for chain, name in _kinds(outcome, outcome.chains):
            say(f"  {bytes_text(chain.saved_bytes):>10}  {name}")
    if outcome.left_out or outcome.notes:
        say()
    for each in outcome.left_out[:_LISTED]:
        say(
            f"Left unfused, {count_text(len(each.ops), 'op')} from {outcome.names(each.ops)[0]}: {each.reason}."
        )
    for note in outcome.notes:
        say(note)


def _kinds(outcome: Outcome, rows: Iterable[_Row]) -> list[tuple[_Row, str]]:
    """The first of each sequence of op types, with its title."""
    kinds: dict[tuple[str, ...], list[_Row]] = {}
    for row in rows:
        kinds.setdefault(row.op_types, []).append(row)
    return [
        (
            first,
            f"{' '.join(first.op_types)} at {outcome.names(first.ops)[0]}"
            + f", and {len(rest):,} more like it" * bool(rest),
        )
        for first, *rest in list(kinds.values())[:_LISTED]
    ]
