"""The agent for a block of the running program. Its session lives in the same process."""

from __future__ import annotations

import contextlib
import os
import socket
import sys

from tensorstep.agent.agent import Agent
from tensorstep.agent.ending import Terminated
from tensorstep.agent.inbox import Inbox
from tensorstep.targets.registry import open_running_code
from tensorstep.targets.script.frames import add_own_packages
from tensorstep.targets.script.own_packages import installed_package
from tensorstep.targets.script.supported import FRAMEWORKS
from tensorstep.targets.script.target import ScriptTarget
from tensorstep.wire.channel import FOLLOW_VARIABLE, Message
from tensorstep.wire.handshake import TargetChannel
from tensorstep.wire.launch import Launch

_WATCHED_ALREADY = "Tensorstep is watching this whole process already, and that run reports on the block."


class Block:
    """Unlike the agent of a whole process, it sets no signal handler, and nothing of it outlasts `close`."""

    def __init__(self, launch: Launch, link: socket.socket) -> None:
        self._target = open_running_code(launch)
        self._channel = TargetChannel(link)
        self._inbox = Inbox(self._channel)
        self._agent = Agent(self._channel, self._inbox, self._target)
        self._inbox.on_command.append(self._answer_ping)
        self._inbox.start()
        will_be_followed = FOLLOW_VARIABLE in os.environ and sys.modules.keys().isdisjoint(FRAMEWORKS)
        self.watches = ScriptTarget.hooked is None and not will_be_followed

    def start(self) -> None:
        self._agent.start()
        if self.watches:
            add_own_packages(filter(None, [installed_package(self._target.launch.target)]))
            self._target.hook_frameworks(self._agent)
        else:
            self._agent.unwatched(_WATCHED_ALREADY)

    def obey(self) -> None:
        """Take up the commands that have come, before the next op runs."""
        self._agent.checkpoint()

    def conclude(self, error: BaseException | None) -> bool:
        """Whether `error` is only our own way of leaving the block."""
        agent, target = self._agent, self._target
        if agent.detached:
            return agent.terminated and isinstance(error, (Terminated, KeyboardInterrupt))
        with contextlib.suppress(Terminated):  # the last step may hold a finding
            if isinstance(error, Exception):
                agent.finish_with_failure(*target.describe_failure(error))
                return False
            target.end_last_step()
            if self.watches and not target.program.nodes:
                agent.unwatched(f"The block ran no {target.watched} op, so nothing was watched.")
            agent.finish()
        return False

    def close(self) -> None:
        self._target.release()
        self._channel.shut_down()
        self._inbox.join()
        self._channel.close()

    def _answer_ping(self, command: Message) -> None:
        if command["type"] == "ping":
            self._channel.send({"type": "reply", "id": command["id"], "result": {}})
