"""The files of one iteration, each given to its node."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensorstep.graph.model import Node
from tensorstep.targets.mindspore.dump.folder import entries, telling
from tensorstep.targets.mindspore.dump.graphs import DumpGraph
from tensorstep.targets.mindspore.dump.names import Label, parse_name, spellings, without_serial
from tensorstep.targets.mindspore.dump.tables import Tell, read_rows, read_statistics
from tensorstep.targets.mindspore.dump.tensors import Stored, Summary

Entry = tuple[Label, Stored | Summary]
_CONSTANT = re.compile(r"data-\d+$")


def list_tensors(folder: Path, tell: Tell) -> list[Entry]:
    """Oldest first. Statistics count only for tensors that have no file."""
    files = {each.name: each.path for each in entries(folder, tell) if each.is_file()}
    renamed: dict[str, str] = {}
    if "mapping.csv" in files:
        with telling(tell):
            renamed = {
                row[0]: row[1].rpartition("/")[2] for row in read_rows(folder / "mapping.csv") if row[1:]
            }
    found: list[Entry] = []
    for name, path in files.items():
        if label := parse_name(renamed.get(name, name)):
            found.append((label, Stored(path, label.layout, label.dtype)))
        elif name.endswith(".npy") and not name.startswith("."):
            tell(f"{path} is left out: neither its name nor a mapping.csv says whose tensor it is.")
    if "statistic.csv" in files:
        stored = {(label.name, label.is_input, label.slot) for label, _ in found}
        with telling(tell):
            for label, summary in read_statistics(folder / "statistic.csv", tell):
                if not any((name, label.is_input, label.slot) in stored for name in spellings(label.name)):
                    found.append((label, summary))
    return sorted(found, key=lambda entry: entry[0].time)


class Names:
    """The nodes of the graphs that share a folder, by how files may spell them."""

    def __init__(self, graphs: Sequence[DumpGraph]) -> None:
        self._ops = [node for graph in graphs for node in graph.ops]
        self._nodes: dict[str, list[Node]] = defaultdict(list)
        stored = [
            node for graph in graphs for node in graph.nodes.values() if node.kind not in ("op", "output")
        ]
        for node in (*self._ops, *stored):
            serial = _CONSTANT.findall(node.name) if node.kind == "constant" else []
            for spelt in {*spellings(node.name), *serial}:
                self._nodes[spelt].append(node)

    def match(self, names: set[str]) -> dict[str, list[Node]]:
        """A parameter may be in several graphs. A name that fits different nodes fits none."""
        found = {}
        for name in names:
            nodes = self._nodes.get(name, [])
            nodes = [node for node in nodes if node.name == name] or nodes
            if len({node.name for node in nodes}) == 1:
                found[name] = nodes
        unmatched = defaultdict(list)
        for name in names - found.keys():
            unmatched[without_serial(name)].append(name)
        if unmatched:
            found |= self._renumbered(unmatched, {node.id for nodes in found.values() for node in nodes})
        return found

    def _renumbered(self, unmatched: dict[str, list[str]], taken: set[int]) -> dict[str, list[Node]]:
        """An op may have another serial number in its files than in the graph."""
        left = defaultdict(list)
        for node in self._ops:
            if node.id not in taken:
                for spelt in spellings(without_serial(node.name)):
                    left[spelt].append(node)
        return {
            names[0]: left[stem] for stem, names in unmatched.items() if len(names) == len(left[stem]) == 1
        }


class Iteration:
    def __init__(self, folder: Path, names: Names, tell: Tell) -> None:
        self.folder = folder
        self._tensors: dict[tuple[int, bool, int], list[Entry]] = defaultdict(list)
        listed = list_tensors(folder, tell)
        nodes = names.match({label.name for label, _ in listed})
        for entry in listed:
            for node in nodes.get(entry[0].name, ()):
                self._tensors[node.id, entry[0].is_input, entry[0].slot].append(entry)
        self.unmatched = sorted({label.name for label, _ in listed} - nodes.keys())

    def tensor(self, node: Node, is_input: bool, slot: int, occurrence: int) -> Stored | Summary | None:
        """Occurrence -1 is the last."""
        found = self._tensors.get((node.id, is_input, slot), [])
        return found[occurrence][1] if found and occurrence < len(found) else None

    def passes(self, graph: DumpGraph) -> Iterator[tuple[int, int]]:
        """When each run of the graph began, and which it is. Its parameters alone do not show that it ran."""
        began: dict[int, int] = {}
        for (node, _, _), found in self._tensors.items():
            if node in graph.nodes and graph.nodes[node].kind == "op":
                for occurrence, (label, _) in enumerate(found):
                    began[occurrence] = min(began.get(occurrence, label.time), label.time)
        return ((time, occurrence) for occurrence, time in began.items())
