"""One run: its graphs, statistics, hits, findings and kept values."""

from __future__ import annotations

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port, Program
from tensorstep.recording import links, schema
from tensorstep.recording.program_json import extend_program
from tensorstep.recording.series import Series
from tensorstep.system.files import error_text, replacing, staged
from tensorstep.watch.spikes import Spike
from tensorstep.watch.stats import Stats
from tensorstep.watch.tensor_adapter import Spec
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire import arrays
from tensorstep.wire.events import ROW_HEAD, Finding, FindingKind, Hit, Place

_READER_WAIT_MS, _WRITER_WAIT_MS = 1000, 5000
_OUTPUT_PIECES_KEPT = 20_000
_HIT_COLUMNS = "step, node, slot, occurrence, watchpoint, actual, error, condition, threshold, limit_text"
_SPIKE_KEY = "spike {} {} {} {}"
"""In `meta`, by place, since format 1 has no column for it. So it also outlives a recheck."""
_AT_PLACE = "step = ? AND node = ? AND slot = ? AND occurrence = ?"


class Reading(NamedTuple):
    place: Place
    dtype: str
    shape: tuple[int, ...]
    stats: Stats
    seconds: float


class StoredHit(NamedTuple):
    """A hit with its watchpoint's terms at the time, which outlive a change to the watchpoint."""

    place: Place
    watchpoint: int
    actual: float | None
    error: int
    condition: str
    threshold: float | None
    limit_text: str
    spike: Spike | None = None


class Recording:
    """One run in one SQLite file. The session's thread writes it and any thread reads it, under one lock."""

    def __init__(self, database: sqlite3.Connection, path: Path | None) -> None:
        self.path = path
        self.program = Program()
        self._database = database
        self._series = Series(database)
        self._specs: dict[int, Spec] = {}
        self._kept_bytes = 0
        self._lock = threading.RLock()
        self._held_back = False
        """Another program is reading the file, so what was written since waits in an open transaction."""
        self._shadowed: set[str] | None = None
        """For a file that was only opened: the tables whose changes are kept beside it."""

    @classmethod
    def create(cls, path: Path | None = None) -> Recording:
        return cls(schema.create(path), path)

    @classmethod
    def open(cls, path: Path) -> Recording:
        from tensorstep.recording import validation

        recording = cls(schema.open_existing(path), path)
        recording._shadowed = set()
        try:
            with recording._reading() as database:
                database.execute("BEGIN")  # one state of a file that may still be written
                validation.read_program(database, recording.program)
                recording._series.checked = validation.Bounds(database, recording.program).check_rows
                recording._series.tail()
                recording._specs = validation.read_specs(database)
                database.commit()
        except TensorstepError:
            recording.close()
            raise
        return recording

    def move_to(self, path: Path | None) -> None:
        """Go on in that file, or in memory. The file that it was in is removed."""
        with self._lock:
            database = schema.create(path)
            try:
                self._copy_into(database)
            except sqlite3.Error as error:
                database.close()
                raise TensorstepError(f"Cannot write the recording {path}: {error_text(error)}.") from None
            self._database.close()
            if self.path is not None:
                self.path.unlink(missing_ok=True)
            self._database, self._series, self.path = database, Series(database), path
            self._held_back = False

    def _copy_into(self, other: sqlite3.Connection) -> None:
        if self._held_back:  # `backup` would wait for the open transaction for ever
            with closing(sqlite3.connect(":memory:")) as image:
                image.deserialize(self._database.serialize())
                image.backup(other)
        else:
            self._database.backup(other)

    def close(self) -> None:
        with self._lock:
            image = None
            with suppress(sqlite3.Error):
                if self._held_back and not self._commit(_READER_WAIT_MS):
                    image = self._database.serialize()
            self._database.close()
            if image is not None and self.path is not None:
                with replacing(self.path) as file:  # the reader keeps the file that it has open
                    file.write(image)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The `add_` and `set_` methods go inside this. All that they write lands, or none of it."""
        with self._lock:
            try:
                with self._all_or_nothing():
                    yield
            except sqlite3.Error as error:
                self._series.forget()
                raise TensorstepError(f"Cannot write the recording: {error_text(error)}.") from None

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        database, held_back = self._database, self._held_back
        try:
            if held_back:
                database.execute("SAVEPOINT piece")
            yield
            if held_back:
                database.execute("RELEASE piece")
            self._commit(0 if held_back else _READER_WAIT_MS)
        except BaseException:
            if held_back and database.in_transaction:
                database.execute("ROLLBACK TO piece")
            else:
                self._held_back = False
                database.rollback()
            raise

    def _commit(self, wait_ms: int) -> bool:
        """False if a reader holds the file's lock, which must not stop the run."""
        self._database.execute(f"PRAGMA busy_timeout = {wait_ms}")
        try:
            self._database.commit()
            self._held_back = False
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            self._held_back = True
        finally:
            # A large write also asks for the lock, page by page, and does without it.
            self._database.execute(
                f"PRAGMA busy_timeout = {0 if self._shadowed is None else _WRITER_WAIT_MS}"
            )
        return not self._held_back

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                yield self._database
            except sqlite3.ProgrammingError:
                raise TensorstepError("This run has been closed.") from None
            except (sqlite3.Error, ValueError, TypeError, KeyError, RecursionError) as error:
                name = self.path.name if self.path else "The recording"
                raise TensorstepError(f"{name} is damaged: {error_text(error)}.") from None

    def set_meta(self, key: str, value: Any) -> None:
        self._spare_file("meta")
        self._database.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(value)))

    def add_nodes(self, data: dict[str, Any]) -> None:
        extend_program(self.program, data)
        self._database.execute("INSERT INTO program (json) VALUES (?)", (json.dumps(data),))

    def add_rows(self, rows: bytes, specs: Iterable[Any] = ()) -> None:
        insert = "INSERT INTO specs VALUES ((SELECT coalesce(max(id) + 1, 0) FROM specs), ?)"
        self._database.executemany(insert, [(json.dumps(spec),) for spec in specs])
        if rows:
            self._series.append(rows)

    def drop_later_steps(self) -> None:
        """Only step 0 is left, and it takes over the notices of the others."""
        database = self._database
        self._series.drop_after(0)
        links.drop_after(database, 0)
        database.execute("DELETE FROM kept WHERE step > 0")
        self._kept_bytes = database.execute("SELECT coalesce(sum(size), 0) FROM kept").fetchone()[0]
        for row, text in database.execute("SELECT id, json FROM findings").fetchall():
            found = json.loads(text)
            found["step"] = min(found["step"], 0)
            database.execute("UPDATE findings SET json = ? WHERE id = ?", (json.dumps(found), row))

    def add_links(self, entries: Iterable[Any]) -> None:
        links.add(self._database, entries)

    def add_hits(self, hits: Iterable[Hit], watchpoints: Mapping[int, Watchpoint]) -> None:
        terms = {
            key: (each.condition.id, each.threshold, each.limit_text) for key, each in watchpoints.items()
        }
        self._database.executemany(
            f"INSERT INTO hits ({_HIT_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (*place, watchpoint, actual, error, *terms[watchpoint])
                for place, watchpoint, actual, error in hits
            ),
        )

    def add_spike(self, place: Place, spike: dict[str, Any]) -> None:
        self.set_meta(_SPIKE_KEY.format(*place), spike)

    def replace_hits(self, hits: Iterable[Hit], watchpoints: dict[int, Watchpoint]) -> None:
        with self.writing():
            self._spare_file("hits")
            self._database.execute("DELETE FROM hits")
            self.add_hits(hits, watchpoints)

    def add_finding(self, finding: Finding) -> None:
        row = (finding.kind, json.dumps(finding.to_json()))
        self._database.execute("INSERT INTO findings (kind, json) VALUES (?, ?)", row)

    def add_output(self, text: str) -> None:
        newest = self._database.execute("INSERT INTO output (text) VALUES (?)", (text,)).lastrowid or 0
        self._database.execute("DELETE FROM output WHERE id <= ?", (newest - _OUTPUT_PIECES_KEPT,))

    def add_value(
        self, place: Place, about: dict[str, Any], data: bytes | bytearray, priority: int, budget: int
    ) -> None:
        """Keep a value if it fits the budget, pushing out values of lower priority where that makes room.

        Format 1 calls the priority's column `rank`.
        """
        database = self._database
        if about.get("replaces"):
            self._kept_bytes -= database.execute(
                f"SELECT total(size) FROM kept WHERE {_AT_PLACE}", place
            ).fetchone()[0]
            database.execute(f"DELETE FROM kept WHERE {_AT_PLACE}", place)
        if database.execute(
            f"UPDATE kept SET rank = max(rank, ?) WHERE {_AT_PLACE}", (priority, *place)
        ).rowcount:
            return
        if self._kept_bytes + len(data) > budget:
            lesser = "SELECT rowid, size FROM kept WHERE rank < ? ORDER BY rank, size DESC"
            for row, size in database.execute(lesser, (priority,)).fetchall():
                if self._kept_bytes + len(data) <= budget:
                    break
                database.execute("DELETE FROM kept WHERE rowid = ?", (row,))
                self._kept_bytes -= size
        if self._kept_bytes + len(data) <= budget:
            described = json.dumps({"dtype": about["dtype"], "shape": about["shape"]})
            added = database.execute(
                "INSERT INTO kept VALUES (?, ?, ?, ?, ?, ?, ?, zeroblob(?))",
                (*place, priority, len(data), described, len(data)),
            )
            if not hasattr(database, "blobopen"):  # `tensorstep.api` is also used with Python 3.10
                database.execute("UPDATE kept SET data = ? WHERE rowid = ?", (data, added.lastrowid))
            else:
                with database.blobopen(
                    "kept", "data", added.lastrowid or 0
                ) as blob:  # a parameter is copied twice
                    blob.write(data)
            self._kept_bytes += len(data)

    def trim_values(self, budget: int, below_priority: int = 0) -> None:
        """Drop the values below a priority, then the least valuable ones until the rest fit the budget."""
        query = "SELECT rowid, size, rank FROM kept ORDER BY rank, size DESC"
        for row, size, priority in self._database.execute(query).fetchall():
            if priority < below_priority or self._kept_bytes > budget:
                self._database.execute("DELETE FROM kept WHERE rowid = ?", (row,))
                self._kept_bytes -= size

    def _spare_file(self, table: str) -> None:
        if self._shadowed is not None and table not in self._shadowed:
            schema.shadow(self._database, table)
            self._database.commit()
            self._shadowed.add(table)

    def meta(self, key: str, default: Any = None) -> Any:
        with self._reading() as database:
            row = database.execute("SELECT json FROM meta WHERE key = ?", (key,)).fetchone()
            return default if row is None else json.loads(row[0])

    def history(self, port: Port) -> np.ndarray:
        """Every row of one tensor, oldest first."""
        with self._reading():
            return self._series.history(port)

    def rows_at(self, step: int) -> np.ndarray:
        with self._reading():
            return self._series.at(step)

    def row_blocks(self) -> Iterator[np.ndarray]:
        """Every row that is there now, a block at a time. Within a block, go by `step` and `order`."""
        with self._reading():
            sealed, tail = self._series.sealed(), self._series.tail()
        for block in sealed:
            with self._reading():
                rows = self._series.block(block)
            yield rows
        if len(tail):
            yield tail

    def reading(self, port: Port, step: int, occurrence: int | None = None) -> Reading | None:
        """The tensor as it last was, up to `step`: that occurrence if there is one, else the last."""
        with self._reading():
            rows = self._series.latest(port, step)
            if not len(rows):
                return None
            wanted = rows[rows["occurrence"] == (-1 if occurrence is None else occurrence)]
            return self.reading_of((wanted if len(wanted) else rows)[-1])

    def reading_at(self, place: Place) -> Reading | None:
        """Of that very run, and no other."""
        reading = self.reading(place.port, place.step, place.occurrence)
        return reading if reading is not None and reading.place == place else None

    def inputs_of(self, run: Place) -> list[Place | None] | None:
        """What one run of an op read, by port. None where the graph's edges are all that is known."""
        with self._reading() as database:
            return links.inputs(database, self.program, run)

    def readers_of(self, place: Place, step: int) -> list[Place]:
        """The runs in `step` whose `inputs_of` name the tensor."""
        with self._reading() as database:
            return links.readers(database, self.program, place, step)

    def reading_of(self, row: np.void) -> Reading:
        node, slot, step, occurrence, spec, seconds, _ = (values := row.item())[:ROW_HEAD]
        return Reading(
            Place(step, node, slot, occurrence), *self.spec(spec), Stats(*values[ROW_HEAD:]), seconds
        )

    def spec(self, spec: int) -> Spec:
        if spec not in self._specs:
            with self._reading() as database:
                dtype, shape = json.loads(
                    database.execute("SELECT json FROM specs WHERE id = ?", (spec,)).fetchone()[0]
                )
                self._specs[spec] = (dtype, tuple(shape))
        return self._specs[spec]

    def hits(self, limit: int = -1, offset: int = 0, **equal: int) -> list[StoredHit]:
        """In the order in which they came. `equal` picks by step, node, slot or watchpoint."""
        where = " AND ".join(["1", *(f"{column} = ?" for column in equal)])
        query = f"SELECT {_HIT_COLUMNS} FROM hits WHERE {where} ORDER BY id LIMIT ? OFFSET ?"
        with self._reading() as database:
            rows = database.execute(query, (*equal.values(), limit, offset))
            return [self._hit_of(row) for row in rows]

    def hit_groups(self) -> list[tuple[StoredHit, int]]:
        """Per node, slot and watchpoint: the latest hit and the number of hits, by their first hit."""
        query = f"""SELECT {_HIT_COLUMNS}, count FROM hits JOIN (
                        SELECT min(id) AS first, max(id) AS last, count(*) AS count FROM hits
                        GROUP BY node, slot, watchpoint) ON id = last ORDER BY first"""
        with self._reading() as database:
            return [(self._hit_of(row[:-1]), row[-1]) for row in database.execute(query)]

    def _hit_of(self, row: tuple[Any, ...]) -> StoredHit:
        hit = StoredHit(Place(*row[:4]), *row[4:])
        if hit.condition == "loss_spike" and (spike := self.meta(_SPIKE_KEY.format(*hit.place))):
            return hit._replace(spike=msgspec.convert(spike, Spike))
        return hit

    def findings(self, *kinds: FindingKind, limit: int = -1) -> list[Finding]:
        """Oldest first. With a limit, the newest that many."""
        query = f"SELECT json FROM findings WHERE kind IN ({', '.join('?' * len(kinds))}) ORDER BY id DESC LIMIT ?"
        with self._reading() as database:
            return [
                Finding.from_json(json.loads(text)) for (text,) in database.execute(query, (*kinds, limit))
            ][::-1]

    def output(self, after: int = 0) -> list[tuple[int, str]]:
        with self._reading() as database:
            return database.execute(
                "SELECT id, text FROM output WHERE id > ? ORDER BY id", (after,)
            ).fetchall()

    def value_digests(self) -> np.ndarray:
        """The place of each kept value, with a hash of its bytes that holds within this process."""
        fields = [(name, np.int64) for name in (*Place._fields, "digest")]
        with self._reading() as database:
            rows = database.execute("SELECT step, node, slot, occurrence, data FROM kept")
            return np.fromiter(((*row[:4], hash(row[4])) for row in rows), fields)

    def value(self, place: Place) -> np.ndarray | None:
        with self._reading() as database:
            row = database.execute(f"SELECT json, data FROM kept WHERE {_AT_PLACE}", place).fetchone()
            return None if row is None else arrays.unpack(json.loads(row[0]), row[1])

    def save_as(self, path: Path) -> None:
        """A copy that appears whole or not at all."""
        try:
            schema.refuse_to_replace_foreign(path)
            with staged(path) as partial, closing(schema.connect(partial, "rwc")) as copy, self._lock:
                self._copy_into(copy)
                for table in self._shadowed or ():
                    copy.execute(f"DELETE FROM {table}")
                    rows = self._database.execute(f"SELECT * FROM {table}")
                    copy.executemany(
                        f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows
                    )
                copy.commit()
        except (sqlite3.Error, OSError) as error:
            raise TensorstepError(f"Cannot write the recording {path}: {error_text(error)}.") from None
