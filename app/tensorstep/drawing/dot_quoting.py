"""Any text as something that Graphviz reads without a warning and draws as it is."""

from __future__ import annotations

import html

from tensorstep.drawing.captions import sanitised

LONGEST_LINE = 200


def quoted(*lines: str) -> str:
    """A label, tooltip or graph name, with its quotes. For node ids use numbers: long names are cut."""
    # Graphviz expands entities in plain strings too.
    escaped = (
        sanitised(line, LONGEST_LINE).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def in_table(text: str) -> str:
    """The text of a cell of an HTML label, where an empty one would be a syntax error."""
    return html.escape(sanitised(text, LONGEST_LINE)).replace("\\", "\\\\").replace("]", "&#93;") or " "
