"""`tensorstep check`."""

from __future__ import annotations

import sys
from pathlib import Path

from tensorstep.cli.opening import opened
from tensorstep.cli.output import Exit, say_json
from tensorstep.cli.ranks import check_as_rank, check_folder
from tensorstep.cli.signals import passing_signals
from tensorstep.cli.verdict import report_on
from tensorstep.cli.watching import Watching
from tensorstep.errors import TargetFailed
from tensorstep.graph.model import Program
from tensorstep.ranks.job import Job
from tensorstep.ranks.unattended import run_unattended
from tensorstep.recording.rank_files import rank_targets
from tensorstep.recording.schema import is_recording
from tensorstep.session.report import place_json
from tensorstep.session.state import State
from tensorstep.system.files import refuse_to_overwrite
from tensorstep.wire.launch import Launch, RunRequest
from tensorstep.wire.ranks import as_rank, dump_ranks


def run_check(
    launch: Launch,
    watching: Watching,
    steps: int | None,
    keep_going: bool,
    as_json: bool,
    record: Path | None = None,
    list_absorbed: bool = False,
) -> int:
    output = None if as_json else sys.__stdout__
    if not launch.command:
        if launch.rank is None and rank_targets(launch.target) and len(dump_ranks(Path(launch.target))) != 1:
            return check_folder(launch, watching, steps, keep_going, as_json, record, list_absorbed)
        if _can_be_a_rank(launch) and (one_of_many := as_rank(launch)).job:
            return check_as_rank(one_of_many, watching, steps, keep_going, as_json, record, list_absorbed)
    if record is not None:
        refuse_to_overwrite(record, launch.target, launch.inputs)
    try:
        if launch.is_users_code:
            with Job(launch, record, output or sys.__stderr__) as job:
                _run_job(job, watching, RunRequest(steps, keep_going=keep_going), record is not None)
                return report_on(job, watching.unmatched(job), [], as_json, list_absorbed, job.ended_by)
        with opened(launch, record, output) as session:
            watching.apply(session)
            if session.status.state is not State.RECORDED:
                session.run(steps or session.info.default_steps, keep_going=keep_going)
                session.wait()
                if record is not None:
                    session.keep_recent_values()
            elif record is not None:
                session.save(record)
            return report_on([session], watching.unmatched([session]), [], as_json, list_absorbed)
    except TargetFailed as failure:
        if not as_json:
            raise
        error = {**place_json(Program(), 0, None), "message": str(failure)}
        say_json(
            {
                "steps": 0,
                "origin": None,
                "hits": [],
                "error": error,
                "diagnoses": [],
                "complete": False,
                "notes": [],
            }
        )
        return Exit.TARGET_FAILED


def _run_job(job: Job, watching: Watching, request: RunRequest, keeps_values: bool) -> None:
    if job.main.wait().state is State.DIED:
        raise TargetFailed(job.main.status.message)
    watching.apply(job.main)
    with passing_signals(job):
        run_unattended(job, request)
        for session in job if keeps_values else ():
            if not session.status.busy:  # one that waits for another rank cannot answer
                session.keep_recent_values()
        # What the script prints as it ends goes before the report.
        job.terminate(patient=job.over)
        job.join()


def _can_be_a_rank(launch: Launch) -> bool:
    path = Path(launch.target)
    return path.is_file() and not is_recording(path)
