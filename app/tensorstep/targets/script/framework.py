"""What the script target needs of a framework."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from tensorstep.graph.model import Node
from tensorstep.wire.events import Place


class Framework(Protocol):
    """Is made with the target and the agent once the script has imported its package, and installs its hooks then."""

    def rank(self) -> tuple[int, int] | None:
        """This process's rank and the size of its process group, if it is in one."""

    def settle(self) -> None:
        """A notebook's cell has ended, and the next may never come: report what has been put off."""

    def finish(self) -> None:
        """The script has ended well."""

    def locate_failure(self, error: BaseException) -> tuple[Node | None, Sequence[Any]]:
        """The node that an exception came out of, with its inputs."""

    def value(self, place: Place) -> Any:
        """A weight that the script still holds as it was there, or None."""

    def forbid_training(self) -> None:
        """The script is being ended. If it catches that and updates its weights again, raise KeyboardInterrupt."""

    def release(self) -> None:
        """Let the script run on unobserved."""

    def untraced(self) -> AbstractContextManager[None]:
        """For reading the script's tensors on its own thread. What has run so far is reported first."""

    def evaluating(self) -> AbstractContextManager[None]:
        """Meanwhile another thread runs what the user typed. It is not watched, and the generators are put back."""

    def is_tensor(self, value: Any) -> bool: ...

    def members_of(self, value: Any) -> dict[str, Any]:
        """What an object stores, read without running its code."""

    def maker_of(self, tensor: Any) -> int | None:
        """The id of its node."""

    def overwrite(self, tensor: Any, value: Any) -> None: ...
