"""An unexpected error, on any thread, becomes a sentence and an exit code that no finding has."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable

from tensorstep.errors import headline


def guarded(command: Callable[[], int]) -> int:
    codes: list[int] = []
    threading.excepthook = lambda failure: codes.append(_report(failure.exc_value or failure.exc_type()))
    try:
        code = command()
    except Exception as error:
        return _report(error)
    return codes[0] if codes else code


def _report(error: BaseException) -> int:
    from tensorstep.cli.output import Exit, say
    from tensorstep.system import log

    details, opening = log.details(error), f"tensorstep: An unexpected error came up ({headline(error)})"
    if log.write(details):
        say(f"{opening}; the details are in {log.log_path()}", sys.stderr)
    else:
        for line in (f"{opening}, and {log.log_path()} cannot be written:", *details.splitlines()):
            say(line, sys.stderr)
    return Exit.CANNOT_TELL
