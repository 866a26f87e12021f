"""A MindSpore file or summary folder as a target. It is there to be looked at, and nothing runs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from tensorstep.agent.target import Target
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.targets.mindspore.contents import Contents
from tensorstep.targets.mindspore.file_types import Kind, kind_of
from tensorstep.targets.mindspore.graph_file import read_graph_file
from tensorstep.targets.mindspore.mindir import read_mindir
from tensorstep.targets.mindspore.pipeline_file import read_pipeline
from tensorstep.targets.mindspore.summary import read_summary
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch, TargetInfo

_READERS: dict[Kind, Callable[[Path, Program], Contents]] = {
    "pipeline": lambda path, _: Contents("MindSpore data pipeline", read_pipeline(path)),
    "graph": read_graph_file,
    "mindir": read_mindir,
    "events": read_summary,
}
_REFUSALS: dict[Kind, str] = {
    "encrypted": "is encrypted: export it again without enc_key",
    "text": "is MindSpore's IR as text, which Tensorstep does not read: open the graph's .pb or .mindir file",
}


class MindSporeTarget(Target):
    """Holds a file's graphs and stored values, and answers requests for them on the target's main thread."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        path = Path(launch.target)
        self._name = path.name or path.resolve().name
        kind = kind_of(path) or "events"
        if kind in _REFUSALS:
            raise TensorstepError(f"{self._name} {_REFUSALS[kind]}.")
        self._contents = contents = _READERS[kind](path, self.program)
        self.info = TargetInfo(
            format="mindspore",
            device=contents.title,
            cannot_run=self._why_nothing_runs(),
            pipeline=contents.pipeline,
            notes=contents.notes,
        )

    def value(self, place: Place) -> np.ndarray:
        stored = self._contents.values.get(place.node)
        if stored is None:
            raise TensorstepError(f"{self._name} holds no values of this tensor.")
        return stored if isinstance(stored, np.ndarray) else stored()

    def _why_nothing_runs(self) -> str:
        if self.program.graphs:
            return (
                f"{self._name} holds a graph to view and no run: to step through one, open its dump folder."
            )
        holds = "a data pipeline and no model" if self._contents.pipeline else "no graph and no data pipeline"
        return f"{self._name} holds {holds}, so there is nothing to run or check."
