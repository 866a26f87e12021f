"""The layout process: one line of JSON with DOT text in, one line with positions out."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import traceback
from typing import Any


def main() -> None:
    # Ctrl+C in a terminal reaches the whole process group, and the parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with (
        os.fdopen(0, "rb") as requests,
        os.fdopen(os.dup(1), "wb") as answers,
        os.fdopen(2, "w", buffering=1, errors="replace", closefd=False) as errors,
        open(os.devnull, "w") as void,
    ):
        faulthandler.enable(errors)
        os.dup2(void.fileno(), 1)
        import pygraphviz

        for line in requests:
            request = json.loads(line)
            # Graphviz holds the GIL, and this watchdog needs none. It also ends an orphaned layout.
            faulthandler.dump_traceback_later(request["seconds"], file=void, exit=True)
            try:
                drawn = pygraphviz.AGraph(string=request["dot"]).draw(format="json0", prog="dot")
                answer = _positions(json.loads(drawn))
            except Exception:
                traceback.print_exc(file=errors)
                answer = None
            faulthandler.cancel_dump_traceback_later()
            answers.write(json.dumps(answer).encode() + b"\n")
            answers.flush()


def _positions(graph: dict[str, Any]) -> dict[str, Any]:
    return {
        "nodes": {node["name"]: _numbers(node["pos"]) for node in graph.get("objects", ()) if "pos" in node},
        "edges": {edge["id"]: _numbers(edge["pos"]) for edge in graph.get("edges", ()) if "pos" in edge},
    }


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.replace(",", " ").split()]
