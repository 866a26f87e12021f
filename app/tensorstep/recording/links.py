"""The tensors that each run of an op read. They lie in the table `meta`, where earlier releases pass over them.

An entry holds for its step and the later ones, until there is another for the same node and occurrence.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from typing import Any

from tensorstep.graph.model import Program
from tensorstep.wire.events import INITIAL_STEP, Place

PREFIX = "inputs/"


def add(database: sqlite3.Connection, links: Iterable[Any]) -> None:
    database.executemany(
        "INSERT OR REPLACE INTO meta VALUES (?, ?)",
        ((_key(node, occurrence, step), json.dumps(read)) for step, node, occurrence, read in links),
    )


def drop_after(database: sqlite3.Connection, step: int) -> None:
    keys = database.execute("SELECT key FROM meta WHERE key GLOB ?", (PREFIX + "*",)).fetchall()
    later = [key for key in keys if int(key[0].rpartition("/")[2]) > step]
    database.executemany("DELETE FROM meta WHERE key = ?", later)


def inputs(database: sqlite3.Connection, program: Program, run: Place) -> list[Place | None] | None:
    row = database.execute(
        "SELECT json FROM meta WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1",
        (_key(run.node, run.occurrence, 0), _key(run.node, run.occurrence, run.step)),
    ).fetchone()
    if row is None:
        return None
    return [None if each is None else _place(program, run.step, *each) for each in json.loads(row[0])]


def readers(database: sqlite3.Connection, program: Program, place: Place, step: int) -> list[Place]:
    """The runs in `step` that read the tensor."""
    keys = database.execute(
        "SELECT key FROM meta WHERE key GLOB ? AND instr(json, ?)",
        (PREFIX + "*", f"[{place.node}, {place.slot},"),
    )
    runs = sorted({tuple(map(int, key.split("/")[1:3])) for (key,) in keys})
    found = (Place(step, node, 0, occurrence) for node, occurrence in runs if 0 <= node < len(program.nodes))
    return [run for run in found if place in (inputs(database, program, run) or ())]


def _key(node: int, occurrence: int, step: int) -> str:
    return f"{PREFIX}{node}/{occurrence}/{max(step, 0):010}"


def _place(program: Program, step: int, node: int, slot: int, steps_back: int, occurrence: int) -> Place:
    if not (
        all(type(each) is int and 0 <= each < 2**31 for each in (node, slot, steps_back, occurrence))
        and node < len(program.nodes)
        and slot < len(program.nodes[node].outputs)
    ):
        raise ValueError("an op read a tensor that it does not have")
    return Place(max(step - steps_back, INITIAL_STEP), node, slot, occurrence)
