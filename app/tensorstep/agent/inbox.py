"""Commands from the session, read on a thread of their own so that a running target notices them."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable

from tensorstep.wire.channel import Channel, Disconnected, Message


class Inbox:
    def __init__(self, channel: Channel, on_disconnect: Callable[[], None]) -> None:
        self.commands: queue.SimpleQueue[Message] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(channel, on_disconnect), daemon=True).start()

    def _read(self, channel: Channel, on_disconnect: Callable[[], None]) -> None:
        try:
            while True:
                self.commands.put(channel.receive()[0])
        except Disconnected:
            on_disconnect()
