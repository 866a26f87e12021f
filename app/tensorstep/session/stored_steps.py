"""Moving through a run whose steps lie in files, as a dump's do."""

from __future__ import annotations

from bisect import bisect_left, bisect_right

from tensorstep.session.session import Session
from tensorstep.session.state import Command


def nearest_step(steps: list[int], wanted: int, present: int) -> int:
    """One that is stored, in the direction of the move."""
    if wanted >= present:
        return steps[min(bisect_left(steps, wanted), len(steps) - 1)]
    return steps[max(bisect_right(steps, wanted) - 1, 0)]


def lies_ahead(session: Session, step: int) -> bool:
    """Whether the run can jump there."""
    status = session.status
    return bool(session.info.stored_steps) and (step > status.step or not status.begun)


def read_step(session: Session, step: int) -> None:
    """Record a step that the run jumped over. This blocks, and the run stays where it is."""
    if session.info.stored_steps and session.status.begun and session.can(Command.ASK):
        session.call("read_step", step=step)
