"""A Python that starts with its libraries already imported. In a test on Linux, it is `sys.executable`.

Importing PyTorch takes seconds, and forking a process that has imported it takes a few hundredths. So what
starts is a small stand-in (`stand_in.py`), which hands its arguments, folder, environment and open files to a
fork server (`server.py`). The server's child (`child.py`) does what `python [-u] [-W x] (file | -m | -c)` does,
with PYTHONPATH and `sitecustomize`, and has no `torch` in `sys.modules` until it imports it. The stand-in passes
signals on and ends as the child did. Neither outlives the other, so the leak check sees a leaked child by its
stand-in. Servers start when first needed, belong to no test, and end with the test run.

Mark a test `cold` to give it the real interpreter. It needs that if it
- looks at a process by its id (memory, threads, children, limits) or stops it, since the id is the stand-in's;
- is about what gets imported, or about a setting that a script makes before it imports a library;
- needs two processes to hash strings differently, or depends on how the interpreter itself shuts down.

The child's stack has three frames under the program's own, with file names in angle brackets.
`pytest --cold` runs every test that way.
"""

import contextlib
import os
import shlex
import sys
import tempfile
from pathlib import Path

COLD_PYTHON = sys.executable


@contextlib.contextmanager
def installed():
    """The path of the executable. Its servers end when the block does, or when this process dies."""
    from warm_python.stand_in import LIFELINE, PYTHON, privileges  # it needs modules that Windows lacks

    with tempfile.TemporaryDirectory(prefix="warm-python-") as folder:
        stand_in = Path(__file__).with_name("stand_in.py")
        command = shlex.join([COLD_PYTHON, "-ISB", str(stand_in), folder, privileges()])
        python = Path(folder, PYTHON)
        python.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        python.chmod(0o755)
        os.mkfifo(Path(folder, LIFELINE))
        with open(Path(folder, LIFELINE), "r+b", buffering=0):
            yield str(python)


def environment_folder():
    """A folder in which `--python` finds the test's interpreter, warm or cold."""
    return sys.prefix if sys.executable == COLD_PYTHON else Path(sys.executable).parent
