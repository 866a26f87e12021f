"""Find the first PyTorch op whose result the file does not have, and the op of the file that stands for it."""

from __future__ import annotations

from collections.abc import Iterable

from tensorstep.analysis.compare.export.runs import Attempt, Twin
from tensorstep.graph.model import Node, Port

# Exporters merge and drop these, so a missing result says nothing against them.
_LAYOUT = frozenset(
    """view reshape flatten unflatten squeeze unsqueeze transpose permute t T mT contiguous expand expand_as narrow
    select getitem split chunk unbind clone detach data to float type_as view_as movedim swapaxes""".split()  # noqa: SIM905
)


class Blame:
    """`sound` is the example's attempt, if the file was right there. It tells which ops have a twin at all."""

    def __init__(self, attempt: Attempt, sound: Attempt | None) -> None:
        self.attempt, self.sound, self.eager = attempt, sound, attempt.eager
        outputs = [node for node in self.eager.nodes if node.kind == "output"]
        self._ends = {outputs[each.position].inputs[0]: each.node for each in attempt.wrong}
        self.suspects = self.behind(filter(None, self._ends))
        """The results that the file lacks and a wrong output depends on, in order."""
        self.port = self._first()
        self.node = self.eager.nodes[self.port.node]
        self.wrong_in_file = self._wrong_in_file()
        self.twin = self._twin()

    def behind(self, ports: Iterable[Port]) -> list[Port]:
        reached = list(ports)
        seen = set(reached)
        for port in reached:
            for source in filter(None, self.eager.nodes[port.node].inputs):
                if source not in seen and not self._is_right(source):
                    seen.add(source)
                    reached.append(source)
        return sorted(seen)

    def _on_example(self, port: Port) -> Twin | None:
        node = self.sound and self.eager.counterpart(self.eager.nodes[port.node], self.sound.eager)
        return self.sound.twins.get(Port(node.id, port.slot)) if self.sound and node else None

    def _is_right(self, port: Port) -> bool:
        if self.eager.nodes[port.node].kind in ("input", "weight"):
            return True
        now, before = self.attempt.twins.get(port), self._on_example(port)
        return now is not None and (now.same_shape or not (before and before.same_shape))

    def _first(self) -> Port:
        eager, sound = self.eager, self.sound
        ops = [port for port in self.suspects if eager.nodes[port.node].kind == "op"]
        for port in ops:
            node = eager.nodes[port.node]
            if sound is None:
                if node.id in eager.live and node.op not in _LAYOUT:
                    return port
            elif self._on_example(port) or eager.counterpart(node, sound.eager) is None:
                return port
        return next((port for port in ops if port.node in eager.live), self.suspects[-1])

    def _wrong_in_file(self) -> list[Node]:
        """The file's ops between the last results that PyTorch has too and a wrong output, in order."""
        attempt = self.attempt
        right = {each.port for port, each in attempt.twins.items() if self._is_right(port)}
        reached = [each.node for each in attempt.wrong]
        seen = {node.id for node in reached}
        for node in reached:
            for port in filter(None, node.inputs):
                if port.node not in seen and (port not in right or node.kind == "output"):
                    seen.add(port.node)
                    reached.append(attempt.program.nodes[port.node])
        return sorted((node for node in reached if node.kind == "op"), key=lambda node: node.id)

    def following(self, ports: Iterable[Port | None]) -> list[Node]:
        """The wrong ops of the file that descend from the twins of these, or of the nearest before them."""
        waiting, reached = [*filter(None, ports)], set()
        for port in waiting:
            if (twin := self.attempt.twins.get(port)) is not None and self._is_right(port):
                reached.add(twin.port.node)
            else:
                waiting += [
                    each for each in self.eager.nodes[port.node].inputs if each and each not in waiting
                ]
        wrong, found = {node.id for node in self.wrong_in_file}, []
        sums = [
            self.attempt.sketches[Port(each)].sums for each in reached if Port(each) in self.attempt.sketches
        ]
        for node in self.attempt.program.nodes:
            if any(port and port.node in reached for port in node.inputs):
                copy = self.attempt.sketches.get(Port(node.id))
                if node.id in wrong or (copy is not None and copy.sums in sums):
                    reached.add(node.id)
                    found += [node] * (node.id in wrong)
        return found

    def _twin(self) -> Port:
        attempt, nodes = self.attempt, self.attempt.program.nodes
        before, after = self._on_example(self.port), self.following(self.node.inputs)
        if before is not None and before.port in attempt.sketches and nodes[before.port.node].kind == "op":
            return before.port
        if failed := [node.id for node in after if node.id in attempt.failures] or [*attempt.failures]:
            return Port(failed[0])
        own = self.eager.sketches[self.port.node][self.port.slot]
        made = [node for node in after or self.wrong_in_file if not node.plumbing]
        # The exporter that keeps source lines says itself which of its ops belong to this one.
        on_line = [
            node
            for node in made
            if node.stack and node.stack[0][:2] in [each[:2] for each in self.node.stack[:1]]
        ]
        name = self.node.op.replace("_", "").lower()
        alike = [
            node
            for node in on_line or made
            if own and (each := attempt.sketches.get(Port(node.id))) and each.shape == own.shape
        ]
        named = [node for node in alike[:4] if node.op.lower() in name]
        return Port((named or alike or made or [attempt.wrong[0].node])[0].id)
