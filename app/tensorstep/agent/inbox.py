"""Commands from the session, read on a thread of their own so that a running target notices them."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable

from tensorstep.wire.channel import Channel, Disconnected, Message


class Inbox:
    def __init__(
        self,
        channel: Channel,
        on_disconnect: Callable[[], None],
        patience: float | None = None,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        """A session that is silent for `patience` seconds counts as gone. `on_end` is its order to end the job."""
        self.commands: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._channel, self._on_disconnect, self._on_end = channel, on_disconnect, on_end
        threading.Thread(target=self._read, args=(patience,), daemon=True).start()

    def _read(self, patience: float | None) -> None:
        with contextlib.suppress(Disconnected):
            while self._channel.has_news(patience):
                command = self._channel.receive()[0]
                if command["type"] == "end":
                    self._on_end()
                elif command["type"] != "heartbeat":
                    self.commands.put(command)
        self._channel.shut_down()
        self._on_disconnect()
        self.commands.put({"type": "detach"})
