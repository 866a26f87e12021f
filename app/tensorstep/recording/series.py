"""Rows of statistics. They arrive by step, and are regrouped by tensor a block at a time.

So a step costs one write, a tensor's history one read per block, and memory never exceeds two blocks.
"""

from __future__ import annotations

import itertools
import sqlite3
from collections.abc import Callable

import numpy as np

from tensorstep.graph.model import Port
from tensorstep.wire.events import ROW

BLOCK_ROWS = 1 << 17


class Series:
    """The rows of statistics of one `Recording`, which calls it only under its own lock."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._tail: bytearray | None = None
        self._block: tuple[int, np.ndarray] | None = None
        self.checked: Callable[[np.ndarray], np.ndarray] = lambda rows: rows
        """What rows from the file pass through."""

    def forget(self) -> None:
        """After a rollback, what is in memory is ahead of the file."""
        self._tail = None

    def append(self, rows: bytes) -> None:
        self._load_tail().extend(rows)
        if len(self._load_tail()) < BLOCK_ROWS * ROW.itemsize:
            self._database.execute("INSERT INTO tail (rows) VALUES (?)", (rows,))
        else:
            self._seal()

    def drop_after(self, step: int) -> None:
        blocks = itertools.chain(map(self.block, self.sealed()), [self.tail()])
        kept = b"".join(rows[rows["step"] <= step].tobytes() for rows in blocks)
        for table in ("tail", "blocks", "series"):
            self._database.execute(f"DELETE FROM {table}")
        self._tail = self._block = None
        if kept:
            self.append(kept)

    def history(self, port: Port) -> np.ndarray:
        sealed = self._database.execute(
            "SELECT rows FROM series WHERE node = ? AND slot = ? ORDER BY block", port
        )
        rows = self._rows([*sealed, (self._in_tail(port).tobytes(),)])
        steps = rows["step"]  # a dump's may be read in any order
        return rows[np.argsort(steps, kind="stable")] if (steps[1:] < steps[:-1]).any() else rows

    def latest(self, port: Port, step: int) -> np.ndarray:
        """The tensor's rows at the last step, up to this one, in which it has any."""
        found = self._in_tail(port)
        found = found[found["step"] <= step]
        query = """SELECT rows, (SELECT max(last_step) FROM blocks WHERE id <= block)
                   FROM series JOIN blocks ON id = block
                   WHERE node = ? AND slot = ? AND first_step <= ? ORDER BY block DESC"""
        for blob, last_step in self._database.execute(query, (*port, step)):
            if len(found) and last_step < found["step"].max():
                break
            rows = self._rows([(blob,)])
            found = np.concatenate([rows[rows["step"] <= step], found])
        return found[found["step"] == found["step"].max()] if len(found) else found

    def at(self, step: int) -> np.ndarray:
        query = "SELECT id FROM blocks WHERE ? BETWEEN first_step AND last_step ORDER BY id"
        parts = []
        for (block,) in self._database.execute(query, (step,)).fetchall():
            if self._block is None or self._block[0] != block:
                self._block = (block, self.block(block))
            parts.append(self._block[1][self._block[1]["step"] == step])
        tail = np.frombuffer(self._load_tail(), ROW)
        return np.concatenate([*parts, tail[tail["step"] == step]])

    def sealed(self) -> list[int]:
        return [block for (block,) in self._database.execute("SELECT id FROM blocks ORDER BY id")]

    def tail(self) -> np.ndarray:
        return self._rows([(bytes(self._load_tail()),)])

    def block(self, block: int) -> np.ndarray:
        return self._rows(
            self._database.execute("SELECT rows FROM series WHERE block = ?", (block,)).fetchall()
        )

    def _rows(self, blobs: list[tuple[bytes]]) -> np.ndarray:
        return self.checked(np.frombuffer(b"".join([blob for (blob,) in blobs]), ROW))

    def _in_tail(self, port: Port) -> np.ndarray:
        tail = np.frombuffer(self._load_tail(), ROW)
        of_node = tail[tail["node"] == port.node]
        return of_node[of_node["slot"] == port.slot]

    def _load_tail(self) -> bytearray:
        if self._tail is None:
            self._tail = bytearray().join(blob for (blob,) in self._database.execute("SELECT rows FROM tail"))
        return self._tail

    def _seal(self) -> None:
        rows = np.frombuffer(self._load_tail(), ROW)
        tensors = rows["node"].astype(np.int64) << 16 | rows["slot"]
        order = np.argsort(tensors, kind="stable")
        keys, starts = np.unique(tensors[order], return_index=True)
        data = rows.view(f"V{ROW.itemsize}")[order].tobytes()
        edges = [*(starts * ROW.itemsize).tolist(), len(data)]
        span = (int(rows["step"].min()), int(rows["step"].max()))
        self._database.execute("DELETE FROM tail")
        block = self._database.execute(
            "INSERT INTO blocks (first_step, last_step) VALUES (?, ?)", span
        ).lastrowid
        self._database.executemany(
            "INSERT INTO series VALUES (?, ?, ?, ?)",
            (
                (block, key >> 16, key & 0xFFFF, data[a:b])
                for key, a, b in zip(keys.tolist(), edges, edges[1:])
            ),
        )
        self._tail = bytearray()
