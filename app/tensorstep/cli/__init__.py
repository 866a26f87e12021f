"""The commands. Their names, flags, JSON keys and exit codes are a public contract: see docs/command-line.md."""

import sys

from tensorstep.processes import HELPER_FLAG


def main() -> None:
    # A frozen app is also its own helper processes.
    if sys.argv[1:2] == [HELPER_FLAG]:
        from tensorstep.boot import run_helper

        del sys.argv[1]
        run_helper(sys.argv.pop(1))
    else:
        from tensorstep.cli.commands import run

        sys.exit(run(sys.argv[1:]))
