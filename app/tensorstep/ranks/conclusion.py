"""What a job's report needs that no single rank knows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tensorstep.ranks import following
from tensorstep.ranks.shut_out import ShutOut
from tensorstep.session import report
from tensorstep.session.session import Session
from tensorstep.wire.events import Finding, FindingKind

LOST_PEER = re.compile(r"(closed|reset) by (remote )?peer|broken pipe|remote process exit", re.IGNORECASE)


def secondary_as_notice(finding: Finding, session: Session, ranks: Sequence[Session]) -> Finding:
    """A rank that fails because another has gone has no failure of its own."""
    others = [each for each in ranks if each is not session]
    if finding.kind is FindingKind.ERROR and others and LOST_PEER.search(finding.explanation):
        return Finding(
            FindingKind.NOTICE, finding.step, f"Rank {session.rank} stopped because another rank did."
        )
    return finding


def conclude(ranks: Sequence[Session], sessions: Sequence[Session], folder: Path, shut_out: ShutOut) -> None:
    """The job has ended by itself. The first rank's recording takes what the other processes have to say.

    `sessions` begins with the main one.
    """
    first, main = ranks[0], sessions[0]
    others = [each for each in sessions if each not in ranks]
    gaps = following.missed_processes(folder, shut_out.commands)
    # What a helper process did not watch matters only if nothing else was watched, or the job was cut short.
    if not first.program.nodes or main.ended_by is not None:
        gaps += [gap for each in others for gap in report.gaps(each)]
    if not (first.program.nodes or gaps or report.gaps(first)):
        gaps.append(following.why_nothing_was_watched(folder, bool(shut_out.called_in)))
    for gap in [] if main.ended_by is not None and report.gaps(first) else dict.fromkeys(gaps):
        first.add_finding(FindingKind.UNWATCHED, gap)
    if report.errors(main) and not any(map(report.errors, ranks)):
        # The process that was started last is the one whose failure the launchers only passed on.
        errors = [error for each in reversed(others) for error in report.errors(each)]
        if errors:
            error = errors[0]
            first.add_finding(FindingKind.ERROR, error.explanation, details=error.details, stack=error.stack)
