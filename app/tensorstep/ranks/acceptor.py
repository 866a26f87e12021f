"""Let in the processes that call us."""

from __future__ import annotations

import contextlib
import secrets
import select
import socket
import threading
from collections.abc import Callable

from tensorstep.errors import TensorstepError
from tensorstep.wire.channel import LOOPBACK, Channel, Disconnected, Message
from tensorstep.wire.handshake import greet_target

_MOST_CALLERS = 128


class Acceptor:
    """Listens on loopback only, and greets each caller on a thread of its own.

    `admit` takes over the connection of one that knows the secret, or raises. `turned_away` is told why one was.
    """

    def __init__(
        self, admit: Callable[[Channel, Message], object], turned_away: Callable[[str], object]
    ) -> None:
        try:
            self._socket = socket.create_server((LOOPBACK, 0), backlog=_MOST_CALLERS)
        except OSError as error:
            raise TensorstepError(f"Cannot listen for a job: {error.strerror}.") from None
        self.port: int = self._socket.getsockname()[1]
        self.secret = secrets.token_hex(16)
        self._admit, self._turned_away = admit, turned_away
        self._callers: dict[threading.Thread, Channel | None] = {}
        self._lock = threading.Lock()
        self._wake, self._woken = socket.socketpair()
        self._thread = threading.Thread(target=self._accept, name="tensorstep-listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with contextlib.suppress(OSError), self._wake:
            self._wake.send(b".")
        self._thread.join()

    def _accept(self) -> None:
        with self._socket, self._woken:
            while self._woken not in select.select([self._socket, self._woken], [], [])[0]:
                with contextlib.suppress(OSError):
                    channel = Channel(self._socket.accept()[0])
                    thread = threading.Thread(target=self._greet, args=(channel,), daemon=True)
                    with self._lock:
                        if len(self._callers) >= _MOST_CALLERS and (
                            oldest := next(iter(self._callers.values()))
                        ):
                            oldest.shut_down()
                        self._callers[thread] = channel
                    thread.start()
        with self._lock:
            threads = list(self._callers)
            for each in filter(None, self._callers.values()):
                each.shut_down()
        for thread in threads:
            thread.join()

    def _greet(self, channel: Channel) -> None:
        try:
            hello = greet_target(channel, self.secret)
            with self._lock:
                self._callers[threading.current_thread()] = None
            self._admit(channel, hello)
        except TensorstepError as error:
            with contextlib.suppress(Disconnected):
                channel.send({"type": "refused", "message": str(error)})
            channel.close()
            self._turned_away(str(error))
        with self._lock:
            del self._callers[threading.current_thread()]
