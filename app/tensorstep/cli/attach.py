"""`tensorstep attach`: become the job's process, under a window that may be on another machine."""

from __future__ import annotations

import json
import os
import subprocess
import sys

from tensorstep.errors import TensorstepError
from tensorstep.system.subprocesses import helper_command
from tensorstep.wire.channel import SECRET_VARIABLE
from tensorstep.wire.launch import Launch
from tensorstep.wire.ranks import as_rank


def run_attached(launch: Launch, port: int) -> int:
    if not os.environ.get(SECRET_VARIABLE):
        raise TensorstepError(f"{SECRET_VARIABLE} is not set: File > Attach in the window shows the secret.")
    command = [*helper_command("attached", launch.python), str(port), json.dumps(as_rank(launch).to_json())]
    try:
        if sys.platform == "win32":
            return subprocess.call(command)
        # The launcher's signals then reach the script itself.
        os.execvp(command[0], command)
    except OSError as error:
        raise TensorstepError(f"Cannot start {command[0]}: {error.strerror}.") from None
