"""The target process: connect to the session, open what it asks for, and hand over to the agent."""

from __future__ import annotations

import gc
import os
import signal
import sys

from tensorstep.agent.agent import Agent
from tensorstep.agent.inbox import Inbox
from tensorstep.errors import TensorstepError
from tensorstep.targets.registry import open_target
from tensorstep.wire.channel import PORT_VARIABLE, SECRET_VARIABLE, Disconnected
from tensorstep.wire.handshake import call_session
from tensorstep.wire.launch import Launch


def main() -> None:
    try:
        channel, answer = call_session(int(os.environ.pop(PORT_VARIABLE)), os.environ.pop(SECRET_VARIABLE))
        launch = Launch.from_json(answer)
        inbox = Inbox(channel, _leave)
        try:
            # A large graph is millions of objects and no garbage, which the collector would walk again and again.
            gc.disable()
            target = open_target(launch)
        except TensorstepError as error:
            channel.send({"type": "refused", "message": str(error)})
            return
        gc.enable()
        Agent(channel, inbox, target).serve()
    except Disconnected:
        _leave()


def _leave() -> None:
    """The session has gone. End this process, and any that it started, wherever the run is."""
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
