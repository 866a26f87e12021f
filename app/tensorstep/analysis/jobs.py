"""Have a target do long work, with progress. Closing its session is what cancels that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.session.session import Session

Progress = Callable[[float, str], object]
"""Is told the share that is done, and what is being done."""


def quiet(share: float, doing: str) -> None:
    pass


def run_job(session: Session, job: str, progress: Progress = quiet, **arguments: Any) -> dict[str, Any]:
    session.wait()
    if session.info.cannot_run:
        raise TensorstepError(session.info.cannot_run)
    session.call("begin_job", job=job, arguments=arguments)
    while "result" not in (answer := session.call("advance_job", job=job)):
        progress(answer["share"], answer["doing"])
    return dict(answer["result"])
