"""Search by regular expression. RE2 takes time in proportion to the text, whatever the pattern."""

from __future__ import annotations

import time
from collections.abc import Sequence

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node
from tensorstep.graph.search import Query, names_of, search

_SIGNS = frozenset(r".^$*+?{[(|\)")
_SECONDS, _SECONDS_PER_NODE = 2.0, 5e-5


def find_matches(nodes: Sequence[Node], query: Query) -> list[int]:
    """The nodes that hold the text as it was typed or, if none does, that match it as a regular expression."""
    found = search(nodes, query)
    if found or _SIGNS.isdisjoint(query.text):
        return found
    import re2

    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    # A node's names are searched in one go, as lines.
    options.never_nl = options.never_capture = True
    text = query.text.strip().encode(errors="replace")
    try:
        re2.compile(text, options)  # alone, so that an error quotes only what was typed
        pattern = re2.compile(b"(?m)" + text, options)
    except re2.error as error:
        raise TensorstepError(f"Not a regular expression: {_reason(error.args[0])}") from None
    deadline = time.monotonic() + _SECONDS + _SECONDS_PER_NODE * len(nodes)
    for node in nodes:
        if time.monotonic() > deadline:
            raise TensorstepError("This pattern takes too long: try a simpler one.")
        names = "\n".join(filter(None, names_of(node))).encode(errors="replace")
        if query.role in ("", node.role) and pattern.search(names):
            found.append(node.id)
    return found


def _reason(message: bytes) -> str:
    reason = message.decode(errors="replace")
    return "looking ahead or behind is not supported." if "perl operator" in reason else reason
