"""Give the processes of a job that train their ranks, and their recordings a place."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Sequence
from pathlib import Path

from tensorstep.errors import TensorstepError
from tensorstep.recording.rank_files import clear_higher_ranks, rank_file
from tensorstep.recording.schema import refuse_to_replace_foreign
from tensorstep.session.session import Session
from tensorstep.system.files import error_text


class Numbering:
    """Ranks can change while a job runs, since a process that starts late may own the number that another was given."""

    def __init__(self, record: Path | None) -> None:
        if record is not None and not record.is_dir():
            refuse_to_replace_foreign(record)
        self._record, self._job = record, secrets.token_hex(8)

    def assign(self, ranks: Sequence[Session], others: Sequence[Session]) -> None:
        """`ranks` are in the order in which they were started. The first to claim a number gets it."""
        numbers: dict[int, Session] = {}
        for session in ranks:
            if session.info.rank is not None:
                numbers.setdefault(session.info.rank, session)
        claimed = set(numbers.values())
        size = max((each.info.ranks for each in claimed), default=0)
        free = itertools.count(max([size, *(number + 1 for number in numbers)]))
        numbers.update((next(free), each) for each in ranks if each not in claimed)
        size = max(size, max(numbers) + 1)
        for number, session in numbers.items():
            independent = not (session in claimed and session.info.in_process_group)
            if size > 1:
                session.set_rank(rank=number, ranks=size, job=self._job, independent=independent)
        if self._record is not None:
            self._place(self._record, numbers, others, size)

    def _place(self, record: Path, ranks: dict[int, Session], others: Sequence[Session], size: int) -> None:
        is_folder = size > 1 or record.is_dir()
        wanted = {each: rank_file(record, number) if is_folder else record for number, each in ranks.items()}
        # An earlier recording gives way only to a run that has really begun.
        wanted = {each: path for each, path in wanted.items() if each.status.begun or not path.exists()}
        for session in (*ranks.values(), *others):
            if session.recording.path not in (None, wanted.get(session)):
                session.recording.move_to(None)
        if is_folder:
            try:
                if record.is_file():
                    record.unlink()
                record.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise TensorstepError(f"Cannot make the folder {record}: {error_text(error)}.") from None
            clear_higher_ranks(record, size)
        for session, path in wanted.items():
            if session.recording.path is None:
                session.recording.move_to(path)
