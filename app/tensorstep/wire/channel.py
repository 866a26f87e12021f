"""Frames of JSON plus raw bytes over an authenticated loopback socket. Nothing is ever unpickled."""

from __future__ import annotations

import contextlib
import json
import math
import socket
import struct
import threading
from collections.abc import Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from tensorstep.errors import TensorstepError

PROTOCOL = 1
MAX_FRAME = 512 << 20
PORT_VARIABLE, SECRET_VARIABLE = "TENSORSTEP_PORT", "TENSORSTEP_SECRET"
FOLLOW_VARIABLE = "TENSORSTEP_FOLLOW"
"""For the processes under a command: a port, a secret and a folder, with a space between them."""
LOOPBACK = "127.0.0.1"
SECONDS_TO_GREET = 20

Message = dict[str, Any]
_LENGTH = struct.Struct("<I")


class Disconnected(TensorstepError):
    pass


def encode(message: Message, payload: bytes = b"") -> bytes:
    # Both ends are Python, whose json module writes and reads NaN and Infinity.
    header = json.dumps(message, separators=(",", ":")).encode()
    if len(header) + len(payload) + _LENGTH.size > MAX_FRAME:
        raise TensorstepError(f"A message would be larger than {MAX_FRAME >> 20} MiB, which is the limit.")
    return b"".join((_LENGTH.pack(len(header)), header, payload))


def decode(frame: bytes) -> tuple[Message, bytes]:
    try:
        end = _LENGTH.size + _LENGTH.unpack_from(frame)[0]
        message = json.loads(frame[_LENGTH.size : end])
    except (struct.error, ValueError, RecursionError):
        message = None
    if not isinstance(message, dict) or not isinstance(message.get("type"), str) or end > len(frame):
        raise Disconnected("The other side sent a damaged message.")
    return message, frame[end:]


def strict_json(value: Any) -> Any:
    """The same data with NaN and Inf as strings, for readers that keep to the JSON standard."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, dict):
        return {key: strict_json(each) for key, each in value.items()}
    return [strict_json(each) for each in value] if isinstance(value, (list, tuple)) else value


class Channel:
    """One thread may receive while others send."""

    def __init__(self, link: socket.socket) -> None:
        link.setblocking(True)
        if link.family == socket.AF_INET:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = link
        self._connection = Connection(link.dup().detach())
        self._sending = threading.Lock()

    @classmethod
    def connect(cls, port: int, secret: str) -> Channel:
        try:
            channel = cls(socket.create_connection((LOOPBACK, port)))
        except OSError:
            raise Disconnected(f"No Tensorstep window is listening on port {port}.") from None
        with channel.deadline(SECONDS_TO_GREET):
            channel.authenticate(secret, listening=False)
        return channel

    def authenticate(self, secret: str, listening: bool) -> None:
        steps = (deliver_challenge, answer_challenge)
        try:
            for step in steps if listening else reversed(steps):
                step(self._connection, secret.encode())
        except (AuthenticationError, AssertionError, EOFError, OSError, ValueError) as error:
            self.close()
            if isinstance(error, AuthenticationError):
                raise Disconnected("The connection was refused, because the secret is wrong.") from None
            other = "The caller is not a Tensorstep job" if listening else "No Tensorstep window answered"
            raise Disconnected(f"{other}, so the connection was dropped.") from None

    @contextlib.contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        """The connection is cut if what is inside takes longer."""
        timer = threading.Timer(seconds, self.shut_down)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def has_news(self, seconds: float | None) -> bool:
        """Whether a message, or the connection's end, comes in that time."""
        return seconds is None or self._connection.poll(seconds)

    def send(self, message: Message, payload: bytes = b"") -> None:
        frame = encode(message, payload)
        try:
            with self._sending:
                self._connection.send_bytes(frame)
        except OSError:
            raise Disconnected("The connection has closed.") from None

    def receive(self) -> tuple[Message, bytes]:
        try:
            return decode(self._connection.recv_bytes(MAX_FRAME))
        except (EOFError, OSError):
            raise Disconnected("The connection has closed.") from None

    def stop_waiting(self) -> None:
        """What has arrived can still be received, and then the connection counts as closed."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def shut_down(self) -> None:
        """Wake every thread that is blocked on this channel."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()
        self._socket.close()
