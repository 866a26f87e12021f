"""Try one export until the file and its model part, and make a comparison of what was found."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import numpy as np

from tensorstep.analysis.compare.export.blame import Blame
from tensorstep.analysis.compare.export.mechanisms import Mechanism, explain
from tensorstep.analysis.compare.export.runs import Attempt, Eager
from tensorstep.analysis.compare.export.trials import Trial, Trials, feeding
from tensorstep.analysis.compare.result import Compared, SourceCause
from tensorstep.analysis.jobs import Progress, run_job
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port, Program
from tensorstep.queries.text import count_text
from tensorstep.session.session import Session
from tensorstep.watch.mismatch import Mismatch, percent_text, unlike
from tensorstep.wire.comparison import Comparison, Pair
from tensorstep.wire.events import Place
from tensorstep.wire.exports import Export


class ExportCheck:
    """The script must be paused at the export while `run` works. Values need only the file's session afterwards."""

    def __init__(
        self,
        export: Export,
        script: Session,
        file: Session,
        scratch: Path,
        rtol: float | None,
        atol: float | None,
    ) -> None:
        self._export, self._script, self._file, self._scratch = export, script, file, scratch
        self._limits = rtol, atol
        self._inputs = [node for node in file.program.nodes if node.kind == "input" and not node.graph]
        self._fed: list[int] = []
        self._name = Path(export.path).name
        self._notes: list[str] = []

    def run(self, progress: Progress) -> Compared:
        refusal = run_job(self._file, "sketching", progress)["refusal"]
        with np.load(self._export.example) as saved:
            example = [*saved.values()]
        progress(0.0, "Trying the example")
        eager = self._eager(Trial(example, "the example"), True)
        if eager.rejected:
            raise TensorstepError(f"{self._export.model} does not run on its example: {eager.rejected}.")
        used = {port.node for node in eager.nodes for port in node.inputs if port}
        self._fed = feeding(self._export, example, self._inputs, used)
        first = self._attempt(eager)
        if first.wrong:
            return self._parted(first, None)
        if refusal:
            return self._refused(first, refusal)
        if not first.outputs:
            return self._compared(
                first, f"Cannot tell: no output of {self._name} is one of PyTorch's.", False
            )
        trials, tried = [*Trials(self._export, example, self._inputs, self._fed)], [first]
        for number, trial in enumerate(trials):
            progress((number + 1) / (len(trials) + 1), f"Trying {trial.title}")
            eager = self._eager(trial, False)
            if eager.rejected or _has_nan(eager) > _has_nan(first.eager):
                self._notes.append(f"Left out, as the PyTorch model does not take it: {trial.title}.")
            elif (attempt := self._attempt(eager)).wrong and (
                again := self._attempt(self._eager(trial, True))
            ).wrong:
                return self._parted(again, first)
            else:
                tried.append(attempt)
            shutil.rmtree(eager.folder)
        return self._fixed_axis(first) or self._agreed(first, tried)

    def _eager(self, trial: Trial, op_by_op: bool, as_exported: bool = False) -> Eager:
        return Eager(self._script, self._scratch, trial, op_by_op, as_exported)

    def _attempt(self, eager: Eager) -> Attempt:
        return Attempt(eager, self._file, self._fed, *self._limits)

    def _agreed(self, first: Attempt, tried: list[Attempt]) -> Compared:
        worst = max(output.error.relative for each in tried for output in each.outputs)
        others = [each.eager.trial.title for each in tried[1:]]
        if others:
            self._notes.insert(0, f"Also tried with {'; '.join(others)}.")
        return self._compared(
            first,
            f"{self._name} agrees with {self._export.model} on the example and {count_text(len(others), 'other input')}. "
            f"The worst output is off by {percent_text(worst)}.",
        )

    def _parted(self, attempt: Attempt, sound: Attempt | None) -> Compared:
        eager, blame = attempt.eager, Blame(attempt, sound)
        worst = max(attempt.wrong, key=lambda each: each.error.size)
        outcome = f"at the output {worst.node.name} {worst.error.text}."
        if attempt.failures:
            outcome = "in ONNX Runtime " + attempt.failures.get(
                blame.twin.node, attempt.failures[min(attempt.failures)]
            )
        outcome = f"With {eager.trial.title}, {outcome}"
        if blame.node.kind != "op":
            text = "The model's ops could not be seen, as in TorchScript, so only its outputs were compared."
            return self._compared(
                attempt, outcome, cause=(Mechanism("unknown", blame.node, text), blame.twin)
            )
        trained = self._eager(eager.trial, True, as_exported=True) if self._export.training else None
        found = explain(blame, self._export, None if trained is None or trained.rejected else trained)
        if found.kind == "random":
            return self._compared(attempt, f"Cannot tell: {found.text} Export the model without it.", False)
        return self._compared(attempt, outcome, cause=(found, found.twin or blame.twin))

    def _refused(self, attempt: Attempt, refusal: str) -> Compared:
        ops = [node for node in attempt.program.nodes if node.kind == "op"]
        named = [node.id for node in ops if f"'{node.name}'" in refusal or f"({node.name})" in refusal]
        twin = (attempt.refused or named or [0])[0]
        later = [port for port, each in attempt.twins.items() if each.port.node >= twin]
        node = attempt.eager.nodes[min(later, key=lambda port: attempt.twins[port].port).node if later else 0]
        found = Mechanism("failure", node, f"ONNX Runtime refuses the file: {refusal.rstrip('. ')}.")
        return self._compared(attempt, "", cause=(found, Port(twin)))

    def _fixed_axis(self, attempt: Attempt) -> Compared | None:
        for node, at in zip(self._inputs, self._fed):
            shape = node.outputs[0].shape or ()
            for axis in self._export.arguments[at].dynamic_axes:
                if -len(shape) <= axis < len(shape) and isinstance(shape[axis], int):
                    text = f"Axis {axis} of {node.name} was meant to be dynamic, but the file fixes it at {shape[axis]}."
                    advice = "Look for code that needs this size, and give the example a size above 1 there."
                    found = Mechanism("frozen_size", attempt.eager.nodes[at], text, advice)
                    return self._compared(attempt, "", cause=(found, Port(node.id)))
        return None

    def _compared(
        self,
        attempt: Attempt,
        verdict: str,
        complete: bool = True,
        cause: tuple[Mechanism, Port] | None = None,
    ) -> Compared:
        eager, source = attempt.eager, None
        partners = {each.port: port for port, each in reversed(attempt.twins.items()) if each.same_shape}
        outputs = [node for node in eager.nodes if node.kind == "output"]
        partners |= {Port(each.node.id): Port(outputs[each.position].id) for each in attempt.outputs}
        if cause is not None:
            mechanism, twin = cause
            partners[twin] = (
                Port(mechanism.node.id) if mechanism.node.outputs else mechanism.node.inputs[0] or Port(0)
            )
        errors = self._errors(attempt, partners)
        found = Comparison(notes=self._notes, twins=[(a.node, b.node) for b, a in partners.items()])
        found.unpaired_a = _unpaired(eager.program, {*attempt.twins, *partners.values()})
        found.unpaired_b = _unpaired(attempt.program, set(partners))
        reach = max((each.error.size for each in attempt.outputs), default=0.0)
        for b, a in sorted(partners.items()):
            total, node = errors.get(b), attempt.program.nodes[b.node]
            if cause is not None and b == twin:
                total = total if total and total.beyond else unlike(mechanism.text.rstrip("."))
                found.cause, found.ranking = len(found.pairs), [len(found.pairs)]
            if total is not None:
                name, own = attempt.program.tensor_name(b), total if found.cause == len(found.pairs) else None
                found.pairs.append(
                    Pair(
                        Place(0, *a),
                        Place(0, *b),
                        name,
                        "values",
                        total,
                        own,
                        None,
                        node.kind == "output",
                        reach,
                    )
                )
        if cause is not None:
            node, call = mechanism.node, eager.calls[mechanism.node.id]
            frame = mechanism.frame or next(iter(node.stack), None)
            source = SourceCause(call.module, node.op, frame, mechanism.kind, mechanism.advice, call.library)
            where = f"{node.op} in {call.module or self._export.model}" if node.kind == "op" else node.name
            verdict = f"{self._name} parts from PyTorch at {where}. {mechanism.text} {verdict}".strip()
        found.verdict = verdict

        def values(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
            if not (ours := eager.file_of(pair.a.port)).exists():
                raise TensorstepError("PyTorch's values of this tensor were not kept.")
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                path = Path(folder, "b.npy")
                self._file.call("save_tensor", folder=str(eager.folder), port=pair.b.port, path=str(path))
                return np.load(ours), np.load(path)

        return Compared(
            eager.program, attempt.program, found, values, is_export=True, source=source, complete=complete
        )

    def _errors(self, attempt: Attempt, partners: dict[Port, Port]) -> dict[Port, Mismatch]:
        eager, (rtol, atol) = attempt.eager, self._limits
        wanted = [(*b, str(path)) for b, a in partners.items() if (path := eager.file_of(a)).exists()]
        answer = self._file.call(
            "measure_file", folder=str(eager.folder), wanted=wanted, rtol=rtol, atol=atol
        )
        found = {Port(node, slot): Mismatch(*each) for node, slot, each in answer["found"]}
        return found | {Port(each.node.id): each.error for each in attempt.outputs}


def _unpaired(program: Program, paired: set[Port]) -> list[str]:
    ops = (node for node in program.nodes if node.kind == "op" and not node.plumbing)
    ports = (Port(node.id, slot) for node in ops for slot in range(len(node.outputs)))
    return [program.tensor_name(port) for port in ports if port not in paired]


def _has_nan(eager: Eager) -> bool:
    return any(each.dtype.kind == "f" and np.isnan(each).any() for each in eager.outputs())
