"""One trial of an export, in PyTorch and in ONNX Runtime, with its tensors paired by their values."""

from __future__ import annotations

import math
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from tensorstep.analysis.compare.export.trials import Trial
from tensorstep.graph.model import Node, Port, Program
from tensorstep.recording.program_json import extend_program
from tensorstep.session.session import Session
from tensorstep.watch.mismatch import Mismatch, Precision, Tolerance, mismatch, unlike
from tensorstep.watch.sketch import Sketch
from tensorstep.wire.exports import EagerRun

# A whole model gathers more rounding than the one op that the usual tolerances are meant for.
_ROOM_FOR_DEPTH = 10
_ROUNDING = 3e-6


class Twin(NamedTuple):
    """A tensor of the file with the values of one in PyTorch."""

    port: Port
    same_shape: bool
    distance: float


class Output(NamedTuple):
    node: Node
    """Of the file."""
    position: int
    """Among PyTorch's outputs."""
    error: Mismatch


class Eager:
    """A run of the PyTorch model, whose files lie in a new folder."""

    def __init__(
        self, script: Session, scratch: Path, trial: Trial, op_by_op: bool, as_exported: bool = False
    ) -> None:
        self.trial, self.folder = trial, Path(tempfile.mkdtemp(dir=scratch))
        np.savez(
            inputs := self.folder / "inputs.npz",
            allow_pickle=False,
            **{str(number): each for number, each in enumerate(trial.arrays)},
        )
        answer = script.call(
            "run_eager",
            inputs=str(inputs),
            folder=str(self.folder),
            op_by_op=op_by_op,
            as_exported=as_exported,
        )
        run = msgspec.convert(answer, EagerRun)
        self.rejected, self.calls, self.sketches, self.lines = (
            run.rejected,
            run.calls,
            run.sketches,
            run.lines,
        )
        self.program = Program()
        if run.program:
            extend_program(self.program, run.program)
        self.nodes = self.program.nodes
        self.by_site = {call.site: node for call, node in zip(self.calls, self.nodes)}

    def outputs(self) -> list[np.ndarray]:
        with np.load(self.folder / "outputs.npz") as arrays:
            return [*arrays.values()]

    def file_of(self, port: Port) -> Path:
        return self.folder / f"{port.node}_{port.slot}.npy"

    def counterpart(self, node: Node, other: Eager) -> Node | None:
        """The same call in another run."""
        return other.by_site.get(self.calls[node.id].site)

    def sources(self, node: Node) -> list[Node]:
        return [self.nodes[port.node] for port in node.inputs if port]

    @cached_property
    def live(self) -> set[int]:
        """The nodes that depend on the inputs. An exporter folds the others into constants."""
        found: set[int] = set()
        for node in self.nodes:
            if node.kind == "input" or any(each.id in found for each in self.sources(node)):
                found.add(node.id)
        return found


class Attempt:
    """The file, run on what the PyTorch model was run on."""

    def __init__(
        self, eager: Eager, file: Session, fed: Sequence[int], rtol: float | None, atol: float | None
    ) -> None:
        self.eager, self.program, self._limits = eager, file.program, (rtol, atol)
        np.savez(eager.folder / "feeds.npz", *(eager.trial.arrays[at] for at in fed))
        answer = file.call("run_file", folder=str(eager.folder), op_by_op=bool(eager.nodes))
        self.failures: dict[int, str] = dict(answer["failures"])
        self.refused: list[int] = answer["refused"]
        """The ops that ONNX Runtime has no kernel for."""
        self.sketches = {
            Port(node, slot): each
            for node, slot, each in msgspec.convert(answer["sketches"], list[tuple[int, int, Sketch]])
        }
        self.outputs = self._pair_outputs()
        self.wrong = [each for each in self.outputs if each.error.beyond]

    def _pair_outputs(self) -> list[Output]:
        """By position, unless the values say otherwise: an exporter may drop or reorder some."""
        expected = self.eager.outputs()
        nodes = [node for node in self.program.nodes if node.kind == "output" and not node.graph]
        found, free = [], dict(enumerate(expected))
        with np.load(self.eager.folder / "results.npz") as results:
            for position, node in enumerate(nodes):
                value = results.get(str(node.id))
                order = sorted(free, key=lambda at: abs(at - position))
                if value is None:
                    errors = dict.fromkeys(order[:1], unlike("the file did not get so far"))
                else:
                    errors = {}
                    for at in order:
                        if free[at].shape == value.shape or len(nodes) == len(expected):
                            errors[at] = mismatch(value, free[at], self._tolerance(value))
                            if not errors[at].beyond:
                                break
                if errors:
                    best = min(errors, key=lambda at: errors[at].beyond)
                    found.append(Output(node, best, errors[best]))
                    del free[best]
        return found

    def _tolerance(self, value: np.ndarray) -> Tolerance:
        usual, (rtol, atol) = Tolerance(Precision.of(value.dtype.name)), self._limits
        if usual.precision is not Precision.EXACT:
            usual = Tolerance(max(usual.precision, self._coarsest))
        if rtol is None and usual.precision <= Precision.FLOAT32:
            rtol = usual.relative * _ROOM_FOR_DEPTH
        return Tolerance(usual.precision, rtol, atol)

    @cached_property
    def _coarsest(self) -> Precision:
        dtypes = {
            spec.dtype or "" for node in self.program.nodes if node.kind != "op" for spec in node.outputs
        }
        return max([Precision.FLOAT32, *map(Precision.of, dtypes)])

    @cached_property
    def twins(self) -> dict[Port, Twin]:
        """By value, as exporters fold, split and rename ops. Of several, the first that has the same shape."""
        limit = Tolerance(self._coarsest).relative
        if self.wrong and self._coarsest is Precision.FLOAT32:
            limit = min(limit, max(_ROUNDING, max(each.error.relative for each in self.wrong) / 4))
        groups: dict[tuple[int, int], list[Port]] = defaultdict(list)
        for port, each in self.sketches.items():
            groups[math.prod(each.shape), each.left_out].append(port)
        sums = {key: np.array([self.sketches[port].sums for port in ports]) for key, ports in groups.items()}
        found = {}
        for node in self.eager.nodes:
            for slot, own in enumerate(self.eager.sketches[node.id]):
                if own is None or (key := (math.prod(own.shape), own.left_out)) not in groups:
                    continue
                with np.errstate(all="ignore"):
                    distances = np.linalg.norm(sums[key] - own.sums, axis=1) / (
                        np.linalg.norm(own.sums) or 1.0
                    )
                near = [
                    Twin(
                        groups[key][at],
                        self.sketches[groups[key][at]].shape == own.shape,
                        float(distances[at]),
                    )
                    for at in np.flatnonzero(distances <= min(limit, 4 * distances.min() + _ROUNDING))
                ]
                if near:
                    found[Port(node.id, slot)] = max(near, key=lambda each: each.same_shape)
        return found
