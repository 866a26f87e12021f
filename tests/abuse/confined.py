"""Run commands in one child process, under a cap on memory and time and without root's right to write anywhere."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT

MEMORY, CPU_SECONDS = 4 << 30, 10
_CHILD = f"""
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, ({MEMORY}, {MEMORY}))
from abuse.damage import command
results = []
for arguments in json.load(sys.stdin):
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + {CPU_SECONDS}, resource.RLIM_INFINITY))
    results.append(command(*arguments))
print(json.dumps(results))
"""
# Each thread takes address space, and the libraries would start one for every core.
_FEW_THREADS = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}


def confined(folder, *commands):
    """The exit code of each, and all that it said."""
    if sys.platform != "linux" or (os.geteuid() == 0 and not shutil.which("setpriv")):
        pytest.skip("the caps are those of Linux")
    plain_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
    done = subprocess.run(
        [*plain_user, sys.executable, "-c", _CHILD],
        input=json.dumps(commands, default=str),
        cwd=folder,
        env=os.environ | _FEW_THREADS | {"PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
