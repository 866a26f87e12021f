"""The commands. Their names, flags, JSON keys and exit codes are a public contract: see docs/command-line.md."""

import sys

from tensorstep.system.subprocesses import HELPER_FLAG


def main() -> None:
    # A frozen app is also its own helper processes.
    if sys.argv[1:2] == [HELPER_FLAG]:
        from tensorstep.boot import run_helper

        del sys.argv[1]
        run_helper(sys.argv.pop(1))
    elif _shows_a_model(sys.argv[1:]):
        from tensorstep.session.target_process import head_start

        with head_start():
            _run_command()
    else:
        _run_command()


def _shows_a_model(arguments: list[str]) -> bool:
    """A guess, made before the parser is loaded. A wrong one only costs a little time."""
    models = [each for each in arguments if each.lower().endswith(".onnx")]
    return bool(models) and arguments[0] in ("open", "--screenshot", models[0])


def _run_command() -> None:
    from tensorstep.cli.commands import run
    from tensorstep.cli.error_handler import guarded

    sys.exit(guarded(lambda: run(sys.argv[1:])))
