"""Have a model's own process compare it with another."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

from tensorstep.analysis.compare.result import Compared
from tensorstep.analysis.jobs import Progress, quiet, run_job
from tensorstep.errors import TargetFailed
from tensorstep.graph.model import Program
from tensorstep.recording.program_json import extend_program
from tensorstep.session.session import Session
from tensorstep.wire.comparison import Comparison, Pair

LEVELS = ("basic", "extended", "all")


def compare_models(
    session: Session,
    other: str | None,
    folder: Path,
    level: str = "all",
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress = quiet,
) -> Compared:
    """Without `other`, B is the model as the runtime optimises it at `level`.

    The session and the scratch `folder` must last for as long as values are asked for.
    """
    answer = run_job(
        session, "compare", progress, other=other, level=level, folder=str(folder), rtol=rtol, atol=atol
    )
    if "failed" in answer:
        raise TargetFailed(answer["failed"])
    program = Program()
    extend_program(program, answer["program"])

    def values(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            path = Path(scratch, "pair.npz")
            session.call("save_pair", ours=pair.a.port, theirs=pair.b.port, path=str(path))
            with np.load(path) as arrays:
                return arrays["a"], arrays["b"]

    return Compared(session.program, program, Comparison.from_json(answer["comparison"]), values)
