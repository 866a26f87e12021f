"""A graph's .pb file, from a dump or from save_graphs."""

from __future__ import annotations

from pathlib import Path

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.targets.mindspore.contents import Contents, incomplete, message_bytes
from tensorstep.targets.mindspore.graph_pb import add_graph, gaps_in, parse_graph
from tensorstep.targets.mindspore.schema import parse


def read_graph_file(path: Path, program: Program) -> Contents:
    data = message_bytes(path)
    proto = parse_graph(data)
    if proto is None:
        raise TensorstepError(
            f"{path.name} {foreign(data) or 'is not a MindSpore graph, or is cut short or damaged'}."
        )
    values = add_graph(program, proto).values
    return Contents("MindSpore graph", values={**values}, notes=incomplete(path.name, gaps_in(proto)))


def foreign(data: bytes) -> str:
    """What another framework's protobuf file is, to follow its name."""
    if (model := parse("OnnxModel", data)) and model.ir_version and model.graph and model.opset_import:
        return "is an ONNX model and not MindSpore's: give it the suffix .onnx to open it"
    saved = parse("TfSavedModel", data)
    graph = saved.meta_graphs[0].graph_def if saved and saved.meta_graphs else parse("TfGraph", data)
    if (
        graph
        and graph.node
        and all(each.name.isprintable() and each.op.isidentifier() for each in graph.node)
    ):
        return "is a TensorFlow graph and not MindSpore's: convert it to ONNX to open it"
    return ""
