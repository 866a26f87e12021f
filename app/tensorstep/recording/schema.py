"""The `.tstep` file: its tables, its version, and how to open one safely. See docs/recordings.md."""

from __future__ import annotations

import errno
import re
import sqlite3
import struct
import sys
from pathlib import Path, PurePath

from tensorstep.errors import TensorstepError
from tensorstep.system.files import error_text
from tensorstep.system.wrong_file_types import refuse_lookalike

APPLICATION_ID = int.from_bytes(b"TSTP", "big")
FORMAT_VERSION = 1
SUFFIX = ".tstep"

_TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE program (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE specs (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE tail (id INTEGER PRIMARY KEY, rows BLOB NOT NULL);
CREATE TABLE blocks (id INTEGER PRIMARY KEY, first_step INTEGER NOT NULL, last_step INTEGER NOT NULL);
CREATE TABLE series (block INTEGER NOT NULL, node INTEGER NOT NULL, slot INTEGER NOT NULL, rows BLOB NOT NULL);
CREATE UNIQUE INDEX series_of_tensor ON series (node, slot, block);
CREATE INDEX series_of_block ON series (block);
CREATE TABLE hits (
    id INTEGER PRIMARY KEY, step INTEGER NOT NULL, node INTEGER NOT NULL, slot INTEGER NOT NULL,
    occurrence INTEGER NOT NULL, watchpoint INTEGER NOT NULL, actual REAL, error INTEGER NOT NULL,
    condition TEXT NOT NULL, threshold REAL, limit_text TEXT NOT NULL
);
CREATE INDEX hits_of_tensor ON hits (node, slot, watchpoint, step);
CREATE INDEX hits_of_step ON hits (step);
CREATE TABLE findings (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE kept (
    step INTEGER NOT NULL, node INTEGER NOT NULL, slot INTEGER NOT NULL, occurrence INTEGER NOT NULL,
    rank INTEGER NOT NULL, size INTEGER NOT NULL, json TEXT NOT NULL, data BLOB NOT NULL,
    UNIQUE (node, slot, step, occurrence)
);
CREATE INDEX kept_by_rank ON kept (rank, size);
CREATE TABLE output (id INTEGER PRIMARY KEY, text TEXT NOT NULL);
"""
_MAGIC = b"SQLite format 3\0"


def create(path: Path | None) -> sqlite3.Connection:
    """A new recording, in memory if there is no path."""
    try:
        if path is not None:
            refuse_to_replace_foreign(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            for old in (path, _journal(path)):
                old.unlink(missing_ok=True)
        database = (
            sqlite3.connect(":memory:", check_same_thread=False) if path is None else connect(path, "rwc")
        )
        # With a rollback journal each commit leaves one whole file, which a write-ahead log would not.
        # It outlives a killed process without waiting for the disk.
        database.executescript(f"PRAGMA synchronous = OFF; BEGIN; {_TABLES} COMMIT;")
    except (sqlite3.Error, OSError) as error:
        raise TensorstepError(f"Cannot write the recording {path}: {error_text(error)}.") from None
    return database


def open_existing(path: Path) -> sqlite3.Connection:
    version = _version(path)
    if version is None:
        refuse_lookalike(path)
        raise TensorstepError(f"{path.name} is not a Tensorstep recording.")
    if version > FORMAT_VERSION:
        raise TensorstepError(
            f"{path.name} has recording format {version}, and this Tensorstep reads up to {FORMAT_VERSION}: "
            "upgrade to open it."
        )
    # Only a writer can roll back the step that a killed process left half written.
    mode = "rw" if _journal(path).exists() else "ro"
    database = connect(path, mode)
    try:
        database.execute("PRAGMA trusted_schema = OFF")
        # A view or a trigger could make a query run for ever.
        if _definitions(database) != _definitions(expected := create(None)):
            raise sqlite3.DatabaseError("its tables are not those of a recording")
    except (sqlite3.Error, UnicodeDecodeError) as error:
        database.close()
        raise TensorstepError(f"{path.name} is damaged: {error_text(error)}.") from None
    expected.close()
    return database


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """`mode` is SQLite's: ro, rw or rwc."""
    if mode == "rwc":
        path.touch()
    options = f"mode={mode}&nolock={int(not _can_lock(path))}"
    return sqlite3.connect(f"{file_uri(path.resolve())}?{options}", uri=True, check_same_thread=False)


def file_uri(path: PurePath) -> str:
    """SQLite takes no host, so the server of a Windows network path becomes part of the path."""
    return re.sub(r"^file://(?!/)", "file:////", path.as_uri())


def _can_lock(path: Path) -> bool:
    """A cluster's file system, such as Lustre, may be mounted without locks."""
    if sys.platform != "win32":
        import fcntl

        try:
            with path.open("rb") as file:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1)
        except OSError as error:
            return error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
    return True


def is_recording(path: Path) -> bool:
    """Whether it is meant as one, by its name or by its header."""
    return path.is_file() and (path.suffix.lower() == SUFFIX or _version(path) is not None)


def shadow(database: sqlite3.Connection, table: str) -> None:
    """From now on the table's name means a private copy, so that the file itself is never changed."""
    for (definition,) in database.execute(
        "SELECT sql FROM sqlite_master WHERE tbl_name = ?", (table,)
    ).fetchall():
        if definition:
            database.execute(re.sub(r"^CREATE (TABLE|INDEX) ", r"CREATE \1 temp.", definition))
    database.execute(f"INSERT INTO temp.{table} SELECT * FROM main.{table}")


def _definitions(database: sqlite3.Connection) -> set[tuple[str, str]]:
    return set(database.execute("SELECT type, name FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'"))


def refuse_to_replace_foreign(path: Path) -> None:
    if path.is_dir():
        raise TensorstepError(f"Cannot write the recording {path}: it is a folder.")
    if path.exists() and path.stat().st_size and not 0 < (_version(path) or 0) <= FORMAT_VERSION:
        raise TensorstepError(
            f"{path.name} exists and is not a recording of this version, so it was left alone."
        )


def _version(path: Path) -> int | None:
    """From the header, so that SQLite never touches a file that is not ours."""
    try:
        with path.open("rb") as file:
            header = file.read(72)
    except OSError as error:
        raise TensorstepError(f"Cannot read {path}: {error_text(error)}.") from None
    if len(header) < 72 or not header.startswith(_MAGIC):
        return None
    version, _, application = struct.unpack_from(">III", header, 60)
    return version if application == APPLICATION_ID else None


def _journal(path: Path) -> Path:
    return path.with_name(path.name + "-journal")
