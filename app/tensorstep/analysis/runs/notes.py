"""What a comparison of two runs rests on, and what it leaves out."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from tensorstep.analysis.runs.search import Judged, Parting
from tensorstep.session import report
from tensorstep.session.describe import count_text
from tensorstep.session.session import Session
from tensorstep.wire.comparison import Pair
from tensorstep.wire.events import Place


def name_of(session: Session) -> str:
    return os.path.basename(os.path.normpath(session.launch.target))


def basis_note(pairs: list[Pair], by_statistics: Collection[Place]) -> str:
    if not by_statistics:
        return ""
    which = (
        "These tensors" if len(by_statistics) == len(pairs) else f"{len(by_statistics):,} of these tensors"
    )
    return (
        f"{which} are compared by statistics, as their values were not kept in both runs: max_abs is then a lower "
        "bound, there is no cosine, and values that only changed places go unseen."
    )


def doubt_note(judged: Judged, parting: Parting | None) -> str:
    passed = [at for at in judged.doubts if parting is None or at < parting.spot.at]
    if not passed or (parting is not None and judged.step.b.places[parting.spot.at].step < 0):
        return ""
    return (
        f"Passed over, as uninitialised memory or values that never took effect: {count_text(len(passed), 'tensor')} "
        f"with differences, such as {judged.step.b.nodes[passed[0]].name}."
    )


def extent_notes(a: Session, b: Session, steps: int) -> Iterator[str]:
    lengths = [min(session.status.begun, steps) for session in (a, b)]
    if lengths[0] != lengths[1]:
        yield (
            f"A has {count_text(a.status.begun, 'step')} and B has {b.status.begun:,}, "
            f"so the rest of {'A' if lengths[0] > lengths[1] else 'B'} is left out."
        )
    elif max(a.status.begun, b.status.begun) > steps:
        yield f"The steps from {steps:,} on are left out."
    for side, session in (("A", a), ("B", b)):
        status = session.status
        if not session.launch.full_stats:
            yield (
                f"{side} is a light recording, with statistics of watched tensors only, "
                "so the runs may part earlier: record it with --stats full."
            )
        if (errors := report.errors(session)) and errors[0].step < steps:
            yield f"{side} ends with a failure. {errors[0].explanation}"
        elif status.completed < status.begun <= min(lengths):
            yield f"{side} stops within step {status.step:,}, so the rest of that step is left out."
