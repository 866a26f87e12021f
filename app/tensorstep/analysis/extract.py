"""Save some ops of a model as a model of their own, with their real inputs and outputs."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tensorstep.analysis.jobs import Progress, quiet, run_job
from tensorstep.analysis.selection import Selection, Selector, op_of
from tensorstep.analysis.task import Task
from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.graph.model import Node
from tensorstep.queries.text import count_text
from tensorstep.session.report import Json, finding_json, place_json
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.system.files import error_text, refuse_to_overwrite
from tensorstep.wire.events import FAULTS, INITIAL_STEP, Finding
from tensorstep.wire.launch import Capability, Launch

SUFFIX = ".onnx"
_SECONDS_TO_FIND_A_PASS = 10
"""The search for a finding, whose pass is only a default, must end even in a loop that does not."""
_NAMES_LISTED = 6


@dataclass(frozen=True)
class Request:
    launch: Launch
    output: Path
    nodes: Sequence[str | Node] = ()
    """Names, paths or scopes, or nodes of another session of the same model."""
    origin: bool = False
    """Take the op of the run's first finding too."""
    step: int = 0
    occurrence: int | None = None
    """The pass, for ops in a body or a function. None is the finding's, or else the first."""

    @property
    def paths(self) -> dict[str, Path]:
        """The model comes last, so that it appears when the rest is there."""
        output = self.output
        return {
            "data": output.with_name(f"{output.name}.data"),
            "inputs": output.with_suffix(".inputs.npz"),
            "outputs": output.with_suffix(".outputs.npz"),
            "model": output,
        }


@dataclass
class Extracted:
    files: dict[str, str]
    """Those that were written of model, inputs, outputs and data."""
    nodes: list[str]
    added: list[str]
    inputs: list[str]
    outputs: list[str]
    step: int
    occurrence: int | None
    """None in the main graph."""
    valid: bool
    """Whether it passes `onnx.checker`."""
    reproduced: bool | None = None
    origin: Json | None = None
    error: Json | None = None
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> Json:
        about = {("pass" if key == "occurrence" else key): value for key, value in vars(self).items()}
        return about | {"files": dict.fromkeys(("model", "inputs", "outputs", "data")) | self.files}

    @property
    def headline(self) -> str:
        ops = self.nodes[0] if len(self.nodes) == 1 else count_text(len(self.nodes), "op")
        when = [f"step {self.step:,}"] * bool(self.step)
        when += [] if self.occurrence is None else [f"pass {self.occurrence:,}"]
        values = f", with the values of {', '.join(when)}" if when else ""
        return f"Extracted {ops} as {Path(self.files['model']).name}{values}."

    @property
    def companions(self) -> list[tuple[str, str]]:
        """The files beside the model, and what each holds."""
        holds = {
            "inputs": count_text(len(self.inputs), "input"),
            "outputs": count_text(len(self.outputs), "output"),
            "data": "the weights",
        }
        return [(self.files[kind], text) for kind, text in holds.items() if kind in self.files]

    @property
    def remarks(self) -> list[str]:
        said = []
        if self.added:
            more = f" and {len(self.added) - _NAMES_LISTED:,} more" if len(self.added) > _NAMES_LISTED else ""
            said.append(
                f"Added {count_text(len(self.added), 'op')} that the selection runs through: "
                f"{', '.join(self.added[:_NAMES_LISTED])}{more}."
            )
        if self.error:
            said.append(f"{self.error['message']} So the inputs are saved, and there are no outputs.")
        checks = ["it passes onnx.checker"] * self.valid
        checks += ["ONNX Runtime reproduces the saved outputs"] * bool(self.reproduced)
        if text := ", and ".join(checks):
            said.append(f"{text[0].upper()}{text[1:]}.")
        return said + self.notes


class Extractor(Task):
    """Extracts one part, in a target process of its own, so no open run is touched.

    `run` blocks and then closes it, so the window calls it on a worker thread.
    """

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request

    def run(self, progress: Progress = quiet) -> Extracted:
        request, launch = self.request, self.request.launch
        if not (request.nodes or request.origin):
            raise TensorstepError("Name the nodes or scopes to extract, or give --origin.")
        if request.output.suffix.lower() != SUFFIX:
            raise TensorstepError(f"The part's name must end in {SUFFIX}, and {request.output} does not.")
        with _writing(request.output), self:
            for path in request.paths.values():
                refuse_to_overwrite(path, launch.target, launch.inputs)
                if path.is_dir():
                    raise TensorstepError(f"Cannot write {path}: it is a folder.")
            # Made first so that it goes last, when no process writes there.
            folder = self.enter_context(tempfile.TemporaryDirectory(".partial", ".", request.output.parent))
            session = self.open(replace(launch, full_stats=False, keep_recent=False))
            with self.noticing_death(session):
                return self._extract(session, Path(folder).absolute(), progress)

    def _extract(self, session: Session, folder: Path, progress: Progress) -> Extracted:
        request = self.request
        if not session.info.can(Capability.EXTRACT):
            raise TensorstepError(
                f"{request.launch.target} is not an ONNX model, so no part of it can be extracted."
            )
        selection, finding, occurrence = self._choose(session, progress)
        graph, step = selection.ops.within.graph, request.step
        staged = {kind: folder / path.name for kind, path in request.paths.items()}
        answer = run_job(
            session,
            "extract",
            progress,
            graph=graph,
            ops=selection.ops.ops,
            step=step,
            occurrence=occurrence,
            paths={kind: str(path) for kind, path in staged.items()},
        )
        if "failed" in answer:
            raise TargetFailed(answer["failed"])
        error, objection = answer["error"], answer["objection"]
        progress(1.0, "Trying the part")
        problem = self._replay(session) if answer["outputs"] else None
        return Extracted(
            files=self._put_in_place(staged, answer["sources"]),
            nodes=[session.program.nodes[op].name for op in selection.ops.ops],
            added=[node.name for node in selection.added],
            inputs=answer["inputs"],
            outputs=answer["outputs"],
            step=step,
            occurrence=answer["occurrence"] if graph else None,
            valid=not objection,
            reproduced=None if problem is None else not problem,
            origin=finding_json(session, finding) if finding and request.origin else None,
            error=error
            and place_json(session.program, step, error["node"], None) | {"message": error["message"]},
            notes=[
                *filter(None, (objection and f"onnx.checker objects: {objection}.", problem)),
                *answer["notes"],
            ],
        )

    def _choose(self, session: Session, progress: Progress) -> tuple[Selection, Finding | None, int | None]:
        request, selector, finding = self.request, Selector(session.program), None
        picked = [node for each in request.nodes for node in self._nodes_of(session, selector, each)]
        if request.origin:
            if (finding := self._find(session, progress)) is None:
                raise TensorstepError("The run finds nothing, so there is no origin to extract.")
            picked.append(op_of(session.program, finding))
        selection = selector.select(picked)
        graph = selection.ops.within.graph
        if not graph or request.occurrence is not None:
            return selection, finding, request.occurrence if graph else None
        finding = finding or self._find(session, progress, _SECONDS_TO_FIND_A_PASS)
        if (
            finding
            and finding.place
            and selector.shares_pass(session.program.nodes[finding.place.node], graph)
        ):
            return selection, finding, finding.occurrence
        return selection, finding, None

    def _nodes_of(self, session: Session, selector: Selector, wanted: str | Node) -> list[Node]:
        if isinstance(wanted, str):
            return selector.named(wanted)
        found = session.program.nodes[wanted.id : wanted.id + 1]
        if [(each.name, each.op) for each in found] != [(wanted.name, wanted.op)]:
            name = Path(self.request.launch.target).name
            raise TensorstepError(f"{name} has changed since it was opened: restart to read it anew.")
        return found

    def _find(self, session: Session, progress: Progress, seconds: float | None = None) -> Finding | None:
        progress(0.0, "Looking for a finding")
        step = self.request.step
        session.run(step + 1, keep_going=step > 0)
        if session.wait(seconds).busy:
            session.pause()
        if session.wait().state is State.DIED:
            raise TargetFailed(session.status.message)
        found = session.recording.findings(*FAULTS)
        return next((each for each in found if each.place and each.step in (step, INITIAL_STEP)), None)

    def _replay(self, session: Session) -> str:
        try:
            return str(session.call("replay_part")["problem"])
        except TensorstepError:
            if self._cancelled:
                raise
            return "ONNX Runtime crashed when it ran the part as a whole."

    def _put_in_place(self, staged: dict[str, Path], sources: Sequence[str]) -> dict[str, str]:
        paths = self.request.paths
        written = {kind: path for kind, path in paths.items() if staged[kind].exists()}
        for path in (*written.values(), paths["outputs"]):
            refuse_to_overwrite(path, *sources)
        # Those of an earlier part would pass for this one's.
        paths["outputs"].unlink(missing_ok=True)
        for kind, path in written.items():
            staged[kind].replace(path)
        return {kind: str(path) for kind, path in written.items()}


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TensorstepError(f"Cannot write {path}: {error_text(error)}.") from None
