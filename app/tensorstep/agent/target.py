"""The two sides of debugging a framework: what its target provides, and what the agent offers it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence, Sized
from contextlib import AbstractContextManager
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple, NoReturn, Protocol

from tensorstep.agent.ending import Terminated
from tensorstep.agent.provenance import Guilty, Provenance
from tensorstep.agent.spikes import Spikes
from tensorstep.graph.model import Node, Program
from tensorstep.watch.origin import FindMaker
from tensorstep.watch.spikes import Rise, Spike
from tensorstep.watch.stats import Stats
from tensorstep.watch.taint import Taint
from tensorstep.watch.tensor_adapter import TensorAdapter
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import Finding, Place
from tensorstep.wire.launch import Launch, TargetInfo


class Pace(Enum):
    """How closely a step is watched."""

    TRACED = auto()
    GUARDED = auto()
    UNWATCHED = auto()


class AtHand(NamedTuple):
    """The op at which the run is paused, with the very tensors that the run goes on with."""

    node: Node
    step: int
    inputs: Sequence[Any]
    outputs: Sequence[Any]


class TaintApi(Protocol):
    """How a target tells of NaN and Inf that move, or do harm, where no op shows it."""

    find_maker: FindMaker

    @property
    def tainted(self) -> Sized:
        """Empty while no tensor is known to hold NaN or Inf, which lets a target skip its checks."""

    def holds(self, value: Any) -> bool: ...
    def taints(self, value: Any) -> Sequence[Taint]: ...
    def carry(self, sources: Sequence[Any], made: Any) -> None: ...
    def found(self, value: Any, node: Node, step: int) -> None: ...
    def doubt(self, value: Any, node: Node, step: int, why: str) -> None: ...
    def read_as_number(self, value: Any, step: int) -> None: ...
    def send(self, value: Any, node: Node) -> None: ...
    def receive(self, value: Any, node: Node, slot: int, step: int) -> None: ...
    def reach(self, value: Any, node: Node, text: str, spare_intentional: bool = False) -> None: ...
    def suspect(self, value: Any, node: Node, text: str) -> None: ...
    def confirm_suspects(self) -> None: ...
    def blame_latest(self, node: Node, step: int, text: str) -> None: ...


class AgentApi(Protocol):
    """All that a target may ask of the agent. `Agent` says what each part does."""

    step: int
    depth: int
    occurrence: int | None
    current: Node | None
    defers_harm: bool
    detached: bool
    terminated: bool
    is_paused: bool
    interrupted: threading.Event
    edited_outputs: dict[int, Any]

    @property
    def taints(self) -> TaintApi: ...
    @property
    def budget(self) -> int: ...
    @property
    def stepping(self) -> bool: ...
    @property
    def wanted_step(self) -> int | None: ...
    @property
    def watchpoints(self) -> Sequence[Watchpoint]: ...
    @property
    def spikes(self) -> Spikes: ...
    def report_spikes(self, explain: Callable[[Place, Rise], Spike] | None = None) -> None: ...
    def watches(self, node: Node) -> bool: ...
    def watchpoints_on(self, node: Node) -> Sequence[Watchpoint]: ...
    def needs_stats(self, node: Node) -> bool: ...
    def kept_value(self, place: Place) -> Any: ...

    @property
    def wants_only_faults(self) -> bool: ...
    @property
    def pace(self) -> Pace: ...
    @property
    def next_step(self) -> int: ...
    def replaying(self) -> AbstractContextManager[None]: ...
    def settle(self, excuse: str = "") -> int: ...
    def sample(self, node: Node, stats: Stats, step: int | None = None) -> None: ...
    def report_origin(
        self, node: Node, step: int, explanation: str, outcome: str, evidence: Iterable[tuple[Node, Any]]
    ) -> None: ...

    def change_framework(self) -> None: ...
    def begin_step(self, step: int | None = None) -> None: ...
    def end_step(self, excuse: str = "", traced: bool = True) -> None: ...
    def retract_step(self) -> None: ...
    def restart_count(self) -> bool: ...
    def skipped_step(self, step: int) -> AbstractContextManager[None]: ...

    def initial(self, node: Node, value: Any) -> None: ...
    def begin_from(self, weight: Node, value: Any) -> None: ...
    def tensor(self, node: Node, value: Any) -> None: ...
    def op(self, node: Node, inputs: Sequence[Any], outputs: Sequence[Any], seconds: float = 0.0) -> None: ...
    def observe(
        self,
        node: Node,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float = 0.0,
        known: Any = None,
        view: bool = False,
        identities: Sequence[object] = (),
    ) -> None: ...
    def checkpoint(
        self, node: Node | None = None, inputs: Sequence[Any] = (), outputs: Sequence[Any] = ()
    ) -> None: ...
    def reach(self, node: Node, value: Any, what: str, spare_intentional: bool = False) -> None: ...
    def pause_at_line(self) -> None: ...
    @property
    def at_hand(self) -> AtHand | None: ...
    @property
    def guilty(self) -> Guilty | None: ...
    def latest_place(self, node: Node) -> Place: ...
    def show(self, place: Place, value: Any) -> None: ...
    def note_edit(self, what: str) -> None: ...
    def changed(self, node: Node) -> None: ...
    def notice(self, text: str, details: str = "") -> None: ...
    def diagnose(self, finding: Finding) -> None: ...
    def unwatched(self, text: str, error: BaseException | None = None) -> None: ...
    def fail(
        self, node: Node | None, message: str, inputs: Sequence[Any] = (), details: str = ""
    ) -> NoReturn: ...


class Target:
    """Reads its files into `program` and `info` when it is made, then runs ops and reports them.

    It lives on the main thread of the target process. Bad input, at any time, is a TensorstepError.
    """

    info: TargetInfo
    exit_code: int | str | None = 0
    """What its process would exit with, were it not debugged."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.program = Program()
        self.adapter = TensorAdapter()
        self.provenance = Provenance()
        self.services: dict[str, Callable[..., dict[str, Any]]] = {}
        """What a session may ask for by name, with JSON arguments, while the target is paused."""

    def run(self, agent: AgentApi) -> None:
        """Run to the end, telling the agent of each op and each step. The agent blocks while paused."""
        raise NotImplementedError

    def update_info(self, **changes: Any) -> None:
        """The session hears of it with the next batch."""
        if (info := replace(self.info, **changes)) != self.info:
            self.info = info

    def release(self) -> None:
        """The window of an attached job has gone. A target with a life of its own runs on unobserved."""
        raise SystemExit

    def follow_lines(self, agent: AgentApi, move: str | None) -> None:
        """The run goes on, with a `RunRequest.line`. With None, only the launch's breakpoints have changed."""

    def began_training(self) -> None:
        """The first weight or loss has been reported."""

    def interrupt(self) -> None:
        """The session has ended the run. This raises, out of whichever call to the agent the target is in."""
        raise Terminated

    def value(self, place: Place) -> Any:
        """A tensor that the agent did not keep, if the target still has it or can make it again."""
        return None
