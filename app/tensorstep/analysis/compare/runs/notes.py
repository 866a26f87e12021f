"""What a comparison of two runs rests on, and what it leaves out."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping

from tensorstep.analysis.compare.runs.search import Divergence, Judged
from tensorstep.queries.text import count_text
from tensorstep.session import report
from tensorstep.session.session import Session
from tensorstep.wire.comparison import Pair
from tensorstep.wire.events import Place
from tensorstep.wire.launch import steps_text

_PAIRED, _PAIRED_ACROSS_FORMATS = 0.3, 0.8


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


def doubt_note(judged: Judged, divergence: Divergence | None) -> str:
    passed = [at for at in judged.doubts if divergence is None or at < divergence.spot.at]
    if not passed or (divergence is not None and judged.step.b.places[divergence.spot.at].step < 0):
        return ""
    return (
        f"Passed over, as uninitialised memory or values that never took effect: {count_text(len(passed), 'tensor')} "
        f"with differences, such as {judged.step.b.nodes[passed[0]].name}."
    )


def undumped_input(a: Session, b: Session, divergence: Divergence) -> str:
    """The name of what the op read, if a dump lacks it, so that it may differ already."""
    step, at = divergence.spot.judged.step, divergence.spot.at
    for session, run, reader in ((b, step.b, at), (a, step.a, step.b.twins[at])):
        for port in run.sources(reader).absent if session.info.stored_steps else ():
            node, last = run.program.nodes[port.node], run.recording.reading(port, step.number - 1)
            is_known = last is not None and last.place.step == step.number - 1
            if (node.trainable and not is_known) or (node.kind in ("op", "input") and not node.plumbing):
                return node.name
    return ""


def extent_notes(a: Session, b: Session, steps: int) -> Iterator[str]:
    lengths = [min(session.status.begun, steps) for session in (a, b)]
    dumped = [each.info.stored_steps for each in (a, b)]
    if any(each and each[-1] >= len(each) for each in dumped):
        ours, theirs = ({*(run.info.stored_steps or range(run.status.begun))} for run in (a, b))
        both = sorted(step for step in ours & theirs if step < steps)
        yield f"Only the steps that both have are compared, so the runs may part in another: {steps_text(both)}."
    elif lengths[0] != lengths[1]:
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


def too_few_pairs(a: Session, b: Session, twins: Mapping[int, int]) -> str:
    """Whatever differs first among a few pairs has only inherited that from the ops between them."""
    ours, theirs = (
        [node for node in each.program.nodes if node.kind == "op" and not node.plumbing] for each in (a, b)
    )
    paired, least = sum(node.id in twins for node in theirs), min(len(ours), len(theirs))
    is_foreign = a.info.format != b.info.format
    if paired >= least * (_PAIRED_ACROSS_FORMATS if is_foreign else _PAIRED):
        return ""
    instead = "Record both runs from the same code, or compare parts that they share."
    if {a.info.format, b.info.format} == {"pytorch", "onnx"}:
        instead = "To check an export, run `tensorstep compare` on the script that exports it."
    share = f"{paired:,} of B's {count_text(len(theirs), 'op')}"
    return f"Cannot tell where the runs part: only {share} could be paired. {instead}"
