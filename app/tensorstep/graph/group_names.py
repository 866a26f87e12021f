"""What to call a group, in a model whose ops have no useful names. Its weights often do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from os.path import commonprefix

from tensorstep.graph.item import Item
from tensorstep.graph.model import Node

SEPARATORS = "/._:"
_WHOLE_WORDS = re.compile(r".*[/._:]", re.DOTALL)
_WORD = re.compile(r"[^/._:]*")
_MADE_UP = re.compile(r"[a-z]*[_#]?\d*|.*::.*|node_.*|const.*", re.IGNORECASE | re.DOTALL)
_PRODUCT = re.compile(r"conv(?!ert)|matmul|gemm|linear|einsum|mm$|lstm|gru", re.IGNORECASE)
_LONGEST_NAME = 300


def telling_names(items: Iterable[Item], nodes: Sequence[Node]) -> list[str]:
    """Without those that an exporter made up, such as `val_3`, `Conv_12` or `onnx::MatMul_7`."""
    return [
        node.name[:_LONGEST_NAME]
        for item in items
        if item.kind == "leaf"
        and not (node := nodes[item.node]).label.startswith(node.op)
        and (node.kind != "op" or not node.scope)
        and not _MADE_UP.fullmatch(node.name[:_LONGEST_NAME])
    ]


def shared_words(names: list[str]) -> str:
    """The whole words with which all of the names begin, with the separator after the last."""
    words = _WHOLE_WORDS.match(commonprefix(names))  # noqa: RUF071 (these are not paths)
    return words[0] if words else ""


def usual_words(names: list[str]) -> str:
    """As `shared_words`, but a few odd names do not count."""
    odd = len(names) // 5
    return shared_words(sorted(names)[odd : len(names) - odd])


def next_word(name: str, after: str) -> str:
    word = _WORD.match(name, len(after))
    return word[0] if word else ""


def character(ops: Sequence[str]) -> str:
    """The word that says most about a block of these ops."""
    counts = Counter(op.removeprefix("aten.").partition(".")[0] for op in ops)
    products = [op for op, _ in counts.most_common() if _PRODUCT.search(op)]
    if sum(counts[op] for op in products) > 1 and any("softmax" in op.lower() for op in counts):
        return "Attention"
    if not products and {"ReduceMean", "Sqrt"} <= counts.keys():
        return "Norm"
    return products[0] if products else counts.most_common(1)[0][0]


def span(items: Sequence[Item]) -> str:
    first, last = items[0], items[-1]
    while first.kind == "group":
        first = first.children[0]
    while last.kind == "group":
        last = last.children[-1]
    return first.label if first is last else f"{first.label} … {last.label}"
