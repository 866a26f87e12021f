"""What the process around an agent needs, however it was started."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
import threading
import time
from typing import NoReturn

from tensorstep.agent.agent import Agent
from tensorstep.agent.ending import Interrupter, outlast_launcher
from tensorstep.agent.inbox import Inbox
from tensorstep.agent.target import Target
from tensorstep.wire.channel import Channel, Message
from tensorstep.wire.launch import grace_period

_SECONDS_TO_REACH_AN_OP = 1.0
_exit_now = os._exit
"""As it is before a followed process wraps it."""


def agent_for(target: Target, channel: Channel, inbox: Inbox) -> Agent:
    """One that can end the target when the session says so."""
    agent = Agent(channel, inbox, target)
    interrupter = Interrupter(agent.unwind) if target.info.runs_user_code else None

    def end_in_time(command: Message) -> None:
        # Between two ops is the better place for an exception: no file of the script's is half written there.
        time.sleep(command.get("wait", _SECONDS_TO_REACH_AN_OP))
        if interrupter is not None and agent.needs_unwinding(threading.main_thread().ident):
            interrupter.interrupt()
        if command.get("lost"):  # no session is left to do this
            time.sleep(grace_period())
            kill_own_group()

    def hear(command: Message) -> None:
        if command["type"] == "prepare_to_end":
            outlast_launcher()
            channel.send({"type": "reply", "id": command["id"], "result": {}})
        elif command["type"] == "end":
            with contextlib.suppress(RuntimeError):  # no thread can start once Python is shutting down
                threading.Thread(target=end_in_time, args=(command,), daemon=True).start()

    inbox.on_command.append(hear)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=channel.close)
    return agent


def note_crashes(path: str | None) -> None:
    """Have a fatal signal, such as SIGSEGV, write the Python stack to that file."""
    if path is not None:
        faulthandler.enable(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), all_threads=False)


def kill_own_group() -> NoReturn:
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    _exit_now(1)
