"""`tensorstep fuse`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tensorstep.analysis.fusion.outcome import Chain, Group, Outcome, headline
from tensorstep.analysis.fusion.planner import Planner
from tensorstep.cli.output import say, say_json
from tensorstep.cli.progress import progress_bar
from tensorstep.queries.text import bytes_text, count_text
from tensorstep.system.files import refuse_to_overwrite, replacing
from tensorstep.wire.launch import Launch

_LISTED = 12
_Row = TypeVar("_Row")
_Fused = TypeVar("_Fused", Group, Chain)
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
    say(headline(best))
    for group, name in _kinds(outcome, sorted(best, key=lambda each: each.already_fused == "yes")):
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
    for first, others in _firsts(outcome.left_out, lambda each: each.reason):
        where = f"{count_text(len(first.ops), 'op')} from {outcome.names(first.ops)[0]}"
        say(f"Left unfused, {where}{others}: {first.reason}.")
    for note in outcome.notes:
        say(note)


def _kinds(outcome: Outcome, rows: Iterable[_Fused]) -> Iterator[tuple[_Fused, str]]:
    """The first of each sequence of op types, with its title."""
    for first, others in _firsts(rows, lambda each: each.op_types):
        yield first, f"{' '.join(first.op_types)} at {outcome.names(first.ops)[0]}{others}"


def _firsts(rows: Iterable[_Row], kind_of: Callable[[_Row], Hashable]) -> Iterator[tuple[_Row, str]]:
    """The first of each kind, with words for the others. Ends by saying how many rows did not fit."""
    kinds: dict[Hashable, list[_Row]] = {}
    for row in rows:
        kinds.setdefault(kind_of(row), []).append(row)
    for first, *rest in list(kinds.values())[:_LISTED]:
        yield first, f", and {len(rest):,} more like it" * bool(rest)
    if unlisted := sum(map(len, list(kinds.values())[_LISTED:])):
        say(f"  And {unlisted:,} more; --json lists them all.")
