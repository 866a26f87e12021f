"""How a target's process and a session meet. It is the same whoever started the process."""

from __future__ import annotations

import contextlib
from typing import Any

from tensorstep import __version__
from tensorstep.errors import TensorstepError
from tensorstep.wire.channel import PROTOCOL, SECONDS_TO_GREET, Channel, Disconnected, Message


class TargetChannel(Channel):
    """Its loss must not raise in the middle of the user's code. The inbox notices it."""

    def send(self, message: Message, payload: bytes = b"") -> None:
        with contextlib.suppress(Disconnected):
            super().send(message, payload)


def call_session(port: int, secret: str, **about: Any) -> tuple[Channel, Message]:
    """The target's side. Returns the connection and the session's `open` message, which may take long to come."""
    channel = TargetChannel.connect(port, secret)
    channel.send({"type": "hello", "protocol": PROTOCOL, "version": __version__, **about})
    answer = channel.receive()[0]
    if answer["type"] == "refused":
        raise TensorstepError(answer["message"])
    return channel, answer


def greet_target(channel: Channel, secret: str) -> Message:
    """The session's side. Returns the caller's `hello`."""
    with channel.deadline(SECONDS_TO_GREET):
        channel.authenticate(secret, listening=True)
        hello = channel.receive()[0]
    if (hello.get("protocol"), hello.get("version")) != (PROTOCOL, __version__):
        raise TensorstepError(
            f"The connection was refused, because the job has Tensorstep {hello.get('version')!s:.40} "
            f"and the window has {__version__}: install the same version on both sides."
        )
    return hello
