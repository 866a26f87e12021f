"""Summary files, which hold the graph, and lineage files, which hold the data pipeline."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.system.wrong_file_types import refuse_lookalike
from tensorstep.targets.mindspore.contents import Contents, incomplete
from tensorstep.targets.mindspore.file_types import event_files, reading, summary_folders
from tensorstep.targets.mindspore.graph_pb import add_graph, gaps_in, is_graph
from tensorstep.targets.mindspore.lineage import stage_tree
from tensorstep.targets.mindspore.pipeline import pipeline_from_tree
from tensorstep.targets.mindspore.records import Records
from tensorstep.targets.mindspore.schema import Message, parse

_FOLDERS_NAMED = 5


class _Events(NamedTuple):
    graphs: list[Message]
    """The latest of each name."""
    last_stage: Message | None
    note: str


def read_summary(path: Path, program: Program) -> Contents:
    """One file, or a folder's newest graph and newest pipeline."""
    contents, files = Contents("MindSpore summary"), _files_of(path)
    refusals = []
    if path.is_dir() and files[0].parent != path:
        contents.notes.append(f"This is the summary in {files[0].parent.name}.")
    for file in files:
        is_lineage = file.name.lower().endswith("_lineage")
        if contents.pipeline if is_lineage else program.graphs:
            contents.notes.append(f"{file.name} is older, and is left out.")
            continue
        try:
            events = _read_events(file)
            if events.last_stage is not None:
                contents.pipeline = pipeline_from_tree(stage_tree(events.last_stage), file.name)
        except TensorstepError as error:
            refusals.append(str(error))
            continue
        contents.notes += filter(None, [events.note])
        for proto in events.graphs:
            contents.values.update(add_graph(program, proto).values)
            contents.notes += incomplete(file.name, gaps_in(proto))
    if len(refusals) == len(files):
        raise TensorstepError(refusals[0])
    contents.notes[:0] = refusals
    return contents


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    folders = summary_folders(path)
    if len(folders) != 1:
        names = ", ".join(each.name for each in folders[:_FOLDERS_NAMED]) + ", …" * (
            len(folders) > _FOLDERS_NAMED
        )
        raise TensorstepError(
            f"{path.resolve().name} holds the summaries of {len(folders):,} runs: open one of {names}."
        )
    return event_files(folders[0])


def _read_events(path: Path) -> _Events:
    graphs: dict[str, Message] = {}
    last_stage, unread = None, 0
    with reading(path) as file:
        records = Records(file)
        for payload in records:
            event = parse("Event", payload)
            if event is None:
                unread += 1
            elif event.version.startswith("brain."):
                raise TensorstepError(
                    f"{path.name} is TensorBoard's event file, and not a MindSpore summary."
                )
            elif is_graph(event.graph_def):
                graphs[event.graph_def.name] = event.graph_def
            elif event.HasField("dataset_graph"):
                last_stage = event.dataset_graph
    if not records.whole:
        refuse_lookalike(path)
        raise TensorstepError(f"{path.name} {records.problem or 'is empty'}, and has no whole record.")
    note = records.problem and f"{path.name} {records.problem}, so it is read up to its last whole record."
    if unread and not note:
        note = f"{path.name} has records that cannot be read, which are left out: {unread:,} of {records.whole:,}."
    return _Events(list(graphs.values()), last_stage, note)
