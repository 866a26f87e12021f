"""A process that a session started: connect to it, open what it asks for, and hand over to the agent."""

from __future__ import annotations

import gc
import os
import sys

from tensorstep.agent.inbox import Inbox
from tensorstep.agent.target import Target
from tensorstep.errors import TensorstepError
from tensorstep.targets.host import agent_for, kill_own_group, note_crashes
from tensorstep.targets.registry import open_target
from tensorstep.wire.channel import PORT_VARIABLE, SECRET_VARIABLE, Disconnected, Message
from tensorstep.wire.handshake import call_session
from tensorstep.wire.launch import Launch


def main() -> None:
    try:
        channel, answer = call_session(int(os.environ.pop(PORT_VARIABLE)), os.environ.pop(SECRET_VARIABLE))
    except Disconnected:
        kill_own_group()
    note_crashes(answer.get("crash_file"))
    inbox = Inbox(channel, farewell="end")
    inbox.on_command.append(_leave_at_once)
    inbox.start()
    try:
        # A large graph is millions of objects and no garbage, which the collector would walk again and again.
        gc.disable()
        target = open_target(Launch.from_json(answer))
    except TensorstepError as error:
        channel.send({"type": "refused", "message": str(error)})
        return
    gc.enable()
    if target.info.runs_user_code:
        inbox.on_command.remove(_leave_at_once)
    if variables := answer.get("environment"):
        _follow_children(target, variables)
    agent_for(target, channel, inbox).serve()
    sys.exit(target.exit_code)


def _follow_children(target: Target, variables: dict[str, str]) -> None:
    from tensorstep.targets.followed import follow_forks
    from tensorstep.targets.script.target import ScriptTarget

    if isinstance(target, ScriptTarget):
        os.environ.update(variables)
        follow_forks(target)


def _leave_at_once(command: Message) -> None:
    """Only the user's own code has anything to clean up."""
    if command["type"] == "end":
        kill_own_group()
