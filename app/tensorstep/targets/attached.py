"""A job that the user started, which calls a window and outlives it."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from dataclasses import replace

from tensorstep.agent.inbox import Inbox
from tensorstep.errors import TensorstepError
from tensorstep.targets.host import agent_for
from tensorstep.targets.registry import open_target
from tensorstep.wire.channel import (
    SECRET_VARIABLE,
    Message,
)
from tensorstep.wire.handshake import call_session
from tensorstep.wire.launch import Launch

_SECONDS_OF_SILENCE = 60
_BAD_INPUT = 2


def main() -> None:
    port, launch = int(sys.argv[1]), Launch.from_json(json.loads(sys.argv[2]))
    try:
        target = open_target(launch)
        channel, answer = call_session(port, os.environ.pop(SECRET_VARIABLE), launch=launch.to_json())
    except TensorstepError as error:
        _say(str(error))
        sys.exit(_BAD_INPUT)
    target.launch = replace(launch, budget=Launch.from_json(answer).budget)
    _say(f"Attached to the window on port {port}; the job starts when you press Continue there.")
    inbox = Inbox(channel, patience=_SECONDS_OF_SILENCE)
    agent = agent_for(target, channel, inbox)

    def tell(command: Message) -> None:
        if command["type"] == "end":
            _say("The job was ended from the window.")
        elif command["type"] == "detach" and not agent.terminated:
            _say("The window has gone, so the job runs on.")

    inbox.on_command.append(tell)
    inbox.start()
    agent.serve()
    sys.exit(target.exit_code)


def _say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # the terminal may have gone with the tunnel
        print(f"tensorstep: {text}", file=sys.stderr, flush=True)
