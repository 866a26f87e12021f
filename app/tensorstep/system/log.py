"""The log of unexpected errors, which are Tensorstep's own faults."""

from __future__ import annotations

import logging
import platform
import threading
import traceback
from logging.handlers import RotatingFileHandler
from pathlib import Path

from tensorstep import __version__
from tensorstep.system.paths import own_folder

MAX_BYTES, OLD_LOGS_KEPT = 512 << 10, 2
_lock = threading.Lock()


def log_path() -> Path:
    return own_folder("state") / "tensorstep.log"


def details(error: BaseException) -> str:
    where = f"Tensorstep {__version__}, Python {platform.python_version()}, {platform.platform()}"
    return f"{where}, in {threading.current_thread().name}\n{''.join(traceback.format_exception(error))}"


def write_target_error(traceback_text: str) -> bool:
    return write(f"Tensorstep {__version__}, in a target process\n{traceback_text}")


def write(text: str) -> bool:
    """Whether the log could be opened. It is closed again, so that another process can rotate it."""
    with _lock:
        try:
            log_path().parent.mkdir(parents=True, exist_ok=True)
            handler = RotatingFileHandler(
                log_path(), "a", MAX_BYTES, OLD_LOGS_KEPT, "utf-8", errors="replace"
            )
            handler.setFormatter(logging.Formatter("%(asctime)s [%(process)d] %(message)s"))
            handler.handle(logging.makeLogRecord({"msg": text}))
            handler.close()
        except OSError:
            return False
    return True
