"""Commands from the session, read on a thread of their own so that a running target notices them."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable

from tensorstep.wire.channel import Channel, Disconnected, Message


class Inbox:
    """Queues commands for the agent, and tells `on_command` of each at once, on its own thread.

    When the connection closes, or is silent for `patience` seconds, the session is taken to have sent `farewell`.
    """

    def __init__(self, channel: Channel, farewell: str = "detach", patience: float | None = None) -> None:
        self.commands: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.on_command: list[Callable[[Message], object]] = []
        self._channel, self._farewell, self._patience = channel, farewell, patience
        self._thread = threading.Thread(target=self._read, name="tensorstep-inbox", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def join(self) -> None:
        self._thread.join()

    def _read(self) -> None:
        with contextlib.suppress(Disconnected):
            while self._channel.has_news(self._patience):
                command = self._channel.receive()[0]
                if command["type"] != "heartbeat":
                    self._deliver(command)
                if command["type"] == "detach":
                    return
        self._channel.shut_down()
        self._deliver({"type": self._farewell, "lost": True})

    def _deliver(self, command: Message) -> None:
        for listener in tuple(self.on_command):
            listener(command)
        self.commands.put(command)
