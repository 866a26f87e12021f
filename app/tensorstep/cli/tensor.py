"""`tensorstep tensor`."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np

from tensorstep.cli.opening import opened, run_through
from tensorstep.cli.output import say, say_json
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import shape_text
from tensorstep.graph.search import find_tensor
from tensorstep.queries.node_tensors import recorded_place
from tensorstep.session.report import place_json
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.system.files import refuse_to_overwrite
from tensorstep.wire.events import INITIAL_STEP, FindingKind, Place
from tensorstep.wire.launch import Launch


def save_tensor(launch: Launch, name: str, step: int, output: Path, as_json: bool) -> None:
    refuse_to_overwrite(output, launch.target, launch.inputs)
    with opened(launch) as session:
        place = _reach(session, name, step)
        values = session.value(place)
        for notice in session.recording.findings(FindingKind.NOTICE):
            say(notice.explanation, sys.stderr)
        where = place_json(session.program, step, place.node, place.slot, session.rank)
    try:
        with output.open("wb") as file:
            np.save(file, values, allow_pickle=False)
    except OSError as error:
        raise TensorstepError(f"Cannot write {output}: {error.strerror}.") from None
    if as_json:
        say_json({**where, "dtype": values.dtype.name, "shape": values.shape, "output": str(output)})
    else:
        say(f"Saved {name} at step {step} to {output}: {values.dtype.name} [{shape_text(values.shape)}].")


def _reach(session: Session, name: str, step: int) -> Place:
    """Run until the tensor is at hand."""
    if session.status.state is State.RECORDED:
        return recorded_place(session.recording, find_tensor(session.program, name), step)
    if session.info.stored_steps:
        return Place(step, *find_tensor(session.program, name))
    # A graph that grows may get the node only in that very step, so it is awaited by name.
    awaited: int | str = name
    if not session.info.grows:
        port = find_tensor(session.program, name)
        node = session.program.nodes[awaited := port.node]
        unchanging = session.info.cannot_run or (not node.trainable and session.info.single_shot)
        if node.kind == "constant" or (node.kind == "weight" and unchanging):
            return Place(INITIAL_STEP, *port)
    if session.info.cannot_run:
        raise TensorstepError(session.info.cannot_run)
    if step:
        run_through(session, steps=step)
    if session.can(Command.RUN):
        run_through(session, steps=1, node=awaited)
    port, focus = find_tensor(session.program, name), session.status.focus
    if focus is None or (focus.step, focus.node) != (step, port.node):
        raise TensorstepError(f"{session.program.nodes[port.node].name} does not run in step {step}.")
    return focus._replace(slot=port.slot)
