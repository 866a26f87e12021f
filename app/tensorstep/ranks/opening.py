"""Open any target for the window."""

from __future__ import annotations

from collections.abc import Iterable

from tensorstep.ranks.group import Group
from tensorstep.session.session import Session
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Launch


def open_group(launch: Launch, watchpoints: Iterable[Watchpoint] = ()) -> Group:
    if launch.is_users_code:
        from tensorstep.ranks.job import Job  # a model's first picture does not wait for it

        return Job(launch, watchpoints=watchpoints, interactive=True)
    return Group([Session(launch, watchpoints=watchpoints, temporary=True)])
