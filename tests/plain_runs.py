"""Compare a script under the debugger with the same script in a plain process."""

import os
import subprocess
import sys

from support import ROOT

PYTORCH_SCRIPTS = ROOT / "tests/targets/pytorch/scripts"

# PyTorch takes another backward formula for these under any dispatch mode. The manual lists them.
OTHER_GRADIENTS = {
    "cumprod", "masked.cumprod", "prod", "linalg.vander", "linalg.det", "ormqr", "masked_fill",
    "linalg.eig", "linalg.eigh",
}  # fmt: skip


def printed_both_ways(script, *options, python=sys.executable, arguments=(), cwd=None):
    """The lines of a plain run and of a watched one, which must be complete and find nothing."""
    check = [sys.executable, "-m", "tensorstep", "check", script, "--python", python, *options, "--"]
    quiet = {**os.environ, "PYTHONWARNINGS": "ignore", "HF_HUB_OFFLINE": "1"}
    plain, watched = (
        subprocess.run([*command, *arguments], capture_output=True, text=True, env=quiet, cwd=cwd)
        for command in ([python, script], check)
    )
    assert plain.returncode == 0, plain.stderr
    assert watched.returncode == 0, watched.stdout[-2000:] + watched.stderr[-2000:]
    *printed, verdict = watched.stdout.splitlines()
    assert verdict.startswith("Nothing found")
    return plain.stdout.splitlines(), [
        line for line in printed if "torch.compile is switched off" not in line
    ]


def compare_op_database(stride, python=sys.executable):
    """Gives the number of ops and dtypes that were run."""
    runs = printed_both_ways(PYTORCH_SCRIPTS / "op_database.py", python=python, arguments=[str(stride)])
    plain, watched = ([_fixed_part(line.split()) for line in run if line.startswith("op ")] for run in runs)
    assert watched == plain
    return len(plain)


def _fixed_part(words):
    if words[1] not in OTHER_GRADIENTS:
        return words
    return [word.partition("/")[0] for word in words]
