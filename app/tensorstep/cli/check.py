"""`tensorstep check`."""

from __future__ import annotations

import sys
from pathlib import Path

from tensorstep.cli.opening import opened
from tensorstep.cli.output import say_json
from tensorstep.cli.ranks import check_as_rank, check_folder
from tensorstep.cli.signals import passing_signals
from tensorstep.cli.verdict import exit_code, print_report
from tensorstep.cli.watching import Watching
from tensorstep.errors import TargetFailed
from tensorstep.graph.model import Program
from tensorstep.ranks.findings import check_json
from tensorstep.recording.rank_files import rank_targets
from tensorstep.recording.schema import is_recording
from tensorstep.session.report import place_json
from tensorstep.session.state import State
from tensorstep.system.files import refuse_to_overwrite
from tensorstep.wire.launch import Launch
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
    if launch.rank is None and rank_targets(launch.target) and len(dump_ranks(Path(launch.target))) != 1:
        return check_folder(launch, watching, steps, keep_going, as_json, record, list_absorbed)
    if _can_be_a_rank(launch) and (one_of_many := as_rank(launch)).job:
        return check_as_rank(one_of_many, watching, steps, keep_going, as_json, record, list_absorbed)
    if record is not None:
        refuse_to_overwrite(record, launch.target, launch.inputs)
    ended_by = None
    try:
        with opened(launch, record, None if as_json else sys.__stdout__) as session:
            watching.apply(session)
            if session.status.state is not State.RECORDED:
                with passing_signals(session):
                    session.run(steps or session.info.default_steps, keep_going=keep_going)
                    state = session.wait().state
                    if record is not None:
                        session.keep_recent_values()
                    # What the script prints as it ends goes before the report.
                    session.terminate(patient=state in (State.FINISHED, State.FAILED))
                    session.join()
            elif record is not None:
                session.save(record)
            report, ended_by = check_json([session]), session.ended_by
            report["notes"] += watching.unmatched(session)
            if not as_json:
                print_report([session], report, list_absorbed)
    except TargetFailed as failure:
        if not as_json:
            raise
        error = {**place_json(Program(), 0, None), "message": str(failure)}
        report = {"steps": 0, "origin": None, "hits": [], "error": error, "complete": False, "notes": []}
    if as_json:
        say_json(report)
    return exit_code(report, ended_by)


def _can_be_a_rank(launch: Launch) -> bool:
    path = Path(launch.target)
    return path.is_file() and not is_recording(path)
