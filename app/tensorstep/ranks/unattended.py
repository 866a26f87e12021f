"""Run a job with nobody at the controls: to its end, to a number of steps, or to its first finding."""

from __future__ import annotations

import time

from tensorstep.ranks import findings
from tensorstep.ranks.job import Job
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.wire.events import StopReason
from tensorstep.wire.launch import RunRequest

_POLL_SECONDS = 0.1
_SECONDS_OF_SILENCE = 1.5
_SECONDS_TO_END_THE_STEP = 30
_SECONDS_TO_TURN_UP = 10


def run_unattended(job: Job, request: RunRequest) -> None:
    """Returns with the job over, or with its ranks paused or waiting for one that is."""
    job.run(next((each for each in job if each.can(Command.RUN)), job.main), request)
    first_paused = None
    with job.changed:
        while not job.over:
            if any(_has_found(each) for each in job):
                job.changed.wait_for(lambda: not job.ranks_may_shift, _SECONDS_TO_TURN_UP)
                _let_others_catch_up(job)
                return
            paused = any(each.status.state is State.PAUSED for each in job)
            if paused and not any(each.status.busy and not job.waits_for_ranks(each) for each in job):
                first_paused = first_paused or time.monotonic()
                if not job.expects_more or time.monotonic() > first_paused + _SECONDS_TO_TURN_UP:
                    return
            job.changed.wait(_POLL_SECONDS if paused else None)
    job.main.wait()  # which raises if the command could not be started


def _has_found(session: Session) -> bool:
    return session.status.state is State.PAUSED and (
        session.status.reason.is_finding or session.status.reason is StopReason.LINE
    )


def _let_others_catch_up(job: Job) -> None:
    """Another rank may have the cause of what this one received, or the same fault. One that is silent is waiting."""
    step = min(each.status.step for each in job if _has_found(each))
    began = heard = time.monotonic()
    last = [each.status for each in job]
    while behind := [each for each in job if each.status.busy and not job.waits_for_ranks(each)]:
        now, statuses = time.monotonic(), [each.status for each in job]
        if statuses != last:
            last, heard = statuses, now
        origins = findings.origins(job)
        explained = not (origins and origins[0].received)
        if now > began + _SECONDS_TO_END_THE_STEP or (explained and now > heard + _SECONDS_OF_SILENCE):
            return
        for each in behind:
            if each.status.completed > step:
                each.pause()
        with job.changed:
            job.changed.wait(_POLL_SECONDS)
