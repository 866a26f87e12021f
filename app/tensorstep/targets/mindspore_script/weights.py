"""The script's parameters. Each gets its node when an op first reads it."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from tensorstep.graph.model import Node, Port
from tensorstep.targets.mindspore_script.tensors import array_of, key_of
from tensorstep.targets.script.reporter import Reporter
from tensorstep.targets.script.values import Value, value_of


class Weights:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._waiting: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._by_memory: dict[Any, int] = {}
        self._parameters: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._nodes: dict[int, Node] = {}
        self._values: dict[int, Value] = {}
        self._scopes: dict[int, tuple[str, ...]] = {}

    def notice(self, parameters: Iterable[Any], scope: tuple[str, ...] | None = None) -> None:
        """`scope` is that of their Cell."""
        for each in parameters:
            if id(each) not in self._parameters:
                self._nodes.pop(id(each), None)
                self._values.pop(id(each), None)
                self._scopes.pop(id(each), None)
                self._parameters[id(each)] = self._waiting[id(each)] = each
            if scope is not None:
                self._scopes.setdefault(id(each), scope)

    def value_of(self, tensor: Any) -> Value | None:
        key = key_of(tensor)
        # To read one that MindSpore has not filled yet would draw its random numbers out of turn.
        for each in (
            [each for each in self._waiting.values() if not each.has_init]
            if key not in self._by_memory
            else ()
        ):
            self._by_memory[key_of(each)] = id(each)
            del self._waiting[id(each)]
        parameter = self._parameters.get(self._by_memory.get(key, 0))
        if parameter is None or key_of(parameter) != key:
            return None
        self.node_of(parameter)
        return self._values[id(parameter)]

    def node_of(self, parameter: Any) -> Node:
        if (node := self._nodes.get(key := id(parameter))) is None or key not in self._parameters:
            self.notice([parameter])
            *scope, label = str(parameter.name).split(".")
            scope = [*self._scopes.get(key, scope)]
            value = self._values[key] = value_of(array_of(parameter))
            node = self._nodes[key] = self._reporter.weight_node(
                object(), ".".join([*scope, label]), tuple(scope), value, bool(parameter.requires_grad)
            )
            value.port = Port(node.id)
        return node

    def renewed(self, parameter: Any) -> Value:
        """After a write, which may have given it other memory."""
        value = self._values[id(parameter)] = value_of(array_of(parameter))
        if len(self._by_memory) > 4 * len(self._parameters):
            self._by_memory.clear()
            self._waiting.update(self._parameters)
        self._by_memory[key_of(parameter)] = id(parameter)
        return value

    def __iter__(self) -> Iterator[tuple[Node, Any]]:
        for key, node in list(self._nodes.items()):
            if (parameter := self._parameters.get(key)) is not None:
                yield node, parameter
