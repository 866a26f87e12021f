"""The session's end of the connection: commands go out in order, and replies find their callers."""

from __future__ import annotations

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.watch.views import Answer
from tensorstep.wire import arrays
from tensorstep.wire.channel import Channel, Message

_GONE = "The target is no longer running."


class Connection:
    """Nothing here makes the caller wait for the target, except `call` and `request`."""

    def __init__(self) -> None:
        self.channel: Channel | None = None
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._calls: dict[int, Future[Answer]] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._ended = False
        self._thread = threading.Thread(target=self._serve, name="tensorstep-commands", daemon=True)
        self._thread.start()

    def later(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)

    def send(self, message: Message) -> None:
        self.later(lambda: self.channel.send(message) if self.channel and not self._ended else None)

    def call(self, name: str, arguments: dict[str, Any], timeout: float | None = None) -> Answer:
        return self.request({"type": "call", "name": name, "arguments": arguments}, timeout)

    def request(self, message: Message, timeout: float | None) -> Answer:
        future: Future[Answer] = Future()
        with self._lock:
            if self._ended:
                raise TensorstepError(_GONE)
            self._calls[number := next(self._numbers)] = future
        self.send({**message, "id": number})
        try:
            return future.result(timeout)
        except TimeoutError:
            raise TensorstepError("The target did not answer in time.") from None

    def resolve(self, reply: Message, payload: bytes) -> None:
        array = arrays.unpack(reply["array"], payload) if "array" in reply else None
        with self._lock:
            future = self._calls.pop(reply["id"], None)
        if future is not None and "error" in reply:
            future.set_exception(TensorstepError(reply["error"]))
        elif future is not None:
            future.set_result((reply["result"], array))

    def end(self) -> None:
        """Wake the threads that are blocked on the target, and fail the calls that wait."""
        with self._lock:
            self._ended = True
            calls, self._calls = self._calls, {}
        if self.channel is not None:
            self.channel.shut_down()
        for future in calls.values():
            future.set_exception(TensorstepError(_GONE))

    def close(self) -> None:
        self._tasks.put(None)
        self._thread.join()
        if self.channel is not None:
            self.channel.close()
            self.channel = None

    def _serve(self) -> None:
        while (task := self._tasks.get()) is not None:
            # The receiving thread meets the same closed connection or full disk, and reports it.
            with contextlib.suppress(TensorstepError):
                task()
