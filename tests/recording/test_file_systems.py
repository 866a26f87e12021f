"""Recordings on shared and networked disks, and beside other programs that read them."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from support import report, run
from tensorstep.recording.schema import file_uri
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch

NO_LOCKS = """
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

int fcntl64(int file, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (command != F_GETLK && command != F_SETLK && command != F_SETLKW)
        return syscall(SYS_fcntl, file, command, argument);
    errno = ENOSYS;
    return -1;
}
int fcntl(int, int, ...) __attribute__((alias("fcntl64")));
"""


@pytest.mark.parametrize("lets_go", [True, False])
def test_a_reader_that_holds_the_lock_stops_nothing_and_loses_nothing(tmp_path, lets_go):
    path, copy = tmp_path / "run.tstep", tmp_path / "copy.tstep"
    with Session(Launch("demo"), path) as session:
        run(session, steps=1)
        reader = sqlite3.connect(path)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM meta").fetchall()
        assert run(session, steps=2).completed == 3
        session.save(copy)
        if lets_go:
            reader.close()
            run(session, steps=1)
            assert report("info", path)[1]["steps"] == 4
    reader.close()
    assert [report("info", each)[1]["steps"] for each in (copy, path)] == [3, 3 + lets_go]
    assert sorted(tmp_path.iterdir()) == [copy, path]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_a_file_system_without_locks(tmp_path):
    library, path, copy = tmp_path / "no_locks.so", tmp_path / "run.tstep", tmp_path / "copy.tstep"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=NO_LOCKS, text=True, check=True
    )
    env = {**os.environ, "LD_PRELOAD": str(library)}
    plain = f"import sqlite3; sqlite3.connect({str(tmp_path / 'plain')!r}).execute('CREATE TABLE t (x)')"
    assert subprocess.run([sys.executable, "-c", plain], env=env, capture_output=True).returncode
    live = report("check", "demo:nan", "--record", path, env=env)
    assert live[1]["origin"] and report("check", path, "--record", copy, env=env) == live
    assert report("check", copy) == live


@pytest.mark.skipif(sys.platform == "win32", reason="elsewhere //folder/file is an ordinary path")
def test_sqlite_takes_the_uri_of_a_windows_network_path(tmp_path):
    uri = file_uri(PureWindowsPath(f"/{tmp_path}/a run #1.tstep"))
    with closing(sqlite3.connect(uri, uri=True)) as database:
        database.execute("CREATE TABLE t (x)")
    assert os.listdir(tmp_path) == ["a run #1.tstep"]
    assert file_uri(PureWindowsPath("C:/runs/a.tstep")) == "file:///C:/runs/a.tstep"
