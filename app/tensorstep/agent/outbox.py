"""What the agent has to report, sent in batches."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from tensorstep.agent.target import Target
from tensorstep.watch.stats import pieces
from tensorstep.watch.tensor_adapter import Spec
from tensorstep.wire import arrays
from tensorstep.wire.channel import MAX_FRAME, Channel, Message
from tensorstep.wire.events import ROW, Finding, Hit, Place

_NODES_PER_MESSAGE = 20_000
_INTERVAL, _QUIET_INTERVAL = 0.1, 0.5


class Outbox:
    def __init__(self, channel: Channel, target: Target) -> None:
        self._channel = channel
        self._target = target
        self._sent_graphs = self._sent_nodes = self._sent_specs = 0
        self._sent_info: object = None
        self._specs: dict[Spec, int] = {}
        self.rows: list[tuple[Any, ...]] = []
        self.hits: list[Hit] = []
        self.spikes: list[tuple[Place, Message]] = []
        self.findings: list[Finding] = []
        self.links: list[tuple[Any, ...]] = []
        """What runs of ops read, as `Links` reports it."""
        self.changed: set[int] = set()
        """Nodes whose inputs are no longer those that were sent."""
        self.due = 0.0
        self.is_quiet = False
        """The run is at full speed, so batches are small and can be rarer."""

    def spec_id(self, spec: Spec) -> int:
        return self._specs.setdefault(spec, len(self._specs))

    def send_value(self, place: Place, value: Any, priority: int, replaces: bool = False) -> None:
        """`priority` says what goes last when the recording's budget is spent: 2 origins, 1 hits, 0 the rest."""
        if self._target.adapter.nbytes(value) < MAX_FRAME // 4:
            array = self._target.adapter.array(value)
            about = {"place": place, "priority": priority, "replaces": replaces, **arrays.describe(array)}
            *first, last = pieces(array)  # each side copies a message several times
            for piece in first:
                self._channel.send({"type": "value", "more": True}, piece.tobytes())
            self._channel.send({"type": "value", **about}, last.tobytes())

    def flush(self, **status: Any) -> None:
        program = self._target.program
        while self._sent_nodes < len(program.nodes) or self._sent_graphs < len(program.graphs):
            last = min(self._sent_nodes + _NODES_PER_MESSAGE, len(program.nodes))
            self._channel.send(
                {"type": "nodes", **program.to_json(self._sent_graphs, self._sent_nodes, last)}
            )
            self._sent_graphs, self._sent_nodes = len(program.graphs), last
        if (
            self.changed and "state" in status
        ):  # at a pause only, as control flow may change them in each step
            changed = [program.nodes[node].to_json() for node in self.changed]
            self._channel.send({"type": "nodes", "graphs": [], "nodes": [], "changed": changed})
            self.changed.clear()
        message: Message = {"type": "batch", "hits": self.hits, **status}
        message["findings"] = [finding.to_json() for finding in self.findings]
        if self._sent_info is not self._target.info:
            self._sent_info, message["info"] = self._target.info, self._target.info.to_json()
        if self.spikes:
            message["spikes"], self.spikes = self.spikes, []
        if self.links:
            message["links"], self.links = self.links, []
        if self._sent_specs < len(self._specs):
            message["specs"], self._sent_specs = list(self._specs)[self._sent_specs :], len(self._specs)
        rows = np.array(self.rows, ROW).tobytes()
        self.rows, self.hits, self.findings = [], [], []
        self._channel.send(message, rows)
        self.due = time.monotonic() + (_QUIET_INTERVAL if self.is_quiet else _INTERVAL)
