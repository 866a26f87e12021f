"""MindSpore's graph, MindIR, summary and lineage files, written byte by byte without the product's schema."""

import json
import struct

import google_crc32c
import numpy as np

from tensorstep.targets.registry import open_target
from tensorstep.wire.events import INITIAL_STEP, Place
from tensorstep.wire.launch import Launch

WEIGHT = np.arange(6, dtype="<f4").reshape(2, 3) / 4
_IR_TYPES = {"float32": 1, "int8": 3, "int64": 7, "bool": 9, "float16": 10, "bfloat16": 16, "float64": 17}


def opened(path):
    return open_target(Launch(str(path)))


def stored(target, name):
    return target.value(Place(INITIAL_STEP, next(n.id for n in target.program.nodes if n.name == name)))


def written(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def _varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def encoded(message):
    """A message is a dict by field number, and a list repeats its field."""
    data = b""
    for number, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                data += _varint(number << 3) + _varint(value)
            elif isinstance(value, float):
                data += _varint(number << 3 | 1) + struct.pack("<d", value)
            else:
                value = encoded(value) if isinstance(value, dict) else value
                value = value.encode() if isinstance(value, str) else value
                data += _varint(number << 3 | 2) + _varint(len(value)) + value
    return data


def _floats(*sizes):
    return {1: 14, 2: {1: 11, 2: {1: [{1: size} for size in sizes]}}}


def graph(name="net"):
    """The second half of a split, times a weight, after a Print."""

    def op(serial, op_type, scope, inputs, result, more=()):
        reads = [each if isinstance(each, dict) else {1: each} for each in inputs]
        full_name = f"{scope}/{op_type}-op{serial}"
        return {1: reads, 2: str(serial), 3: op_type, 4: scope, 6: result, 8: full_name, **dict(more)}

    halves = {1: 31, 3: {1: [_floats(-1, 1), _floats(-1, 2)]}}
    noted = {5: {1: "axis", 2: {1: 5, 3: -1}}, 9: "# In file /home/图/net.py:20/    a, b = split(x)/\n"}
    return {
        1: [
            op(1, "Split", "Default", ["x"], halves, noted),
            op(2, "TupleGetItem", "Default", ["1", "cst1"], _floats(-1, 2)),
            op(3, "Print", "Default", ["x"], {1: 34}),
            op(4, "MatMul", "Default/fc-Dense", ["2", "fc.weight", {1: "3", 2: 1}], _floats(-1, 3)),
        ],
        2: name,
        3: [{1: "x", 2: _floats(-1, 3)}, {1: "fc.weight", 2: _floats(2, 3)}],
        4: {1: "4", 2: _floats(-1, 3)},
        5: [
            {1: "cst1", 2: {1: 5, 3: 1}},
            {1: "cst2", 2: {1: 14, 8: {1: [2, 3], 2: 11, 8: WEIGHT.tobytes()}}},
        ],
    }


def graph_file():
    return encoded({1: 1, 4: graph()})


def mindir(weight=WEIGHT, external=None, little_endian=True):
    """main calls ↻loop, which switches between itself and ✗done."""
    spec = {1: list(weight.shape), 2: _IR_TYPES[weight.dtype.name]}
    data = {12: dict(enumerate(external, 1))} if external else {9: weight.tobytes()}

    def function(name, *ops):
        nodes = [
            {1: reads, 2: f"{name}:{row}", 3: f"{name}:{row}", 4: f"REF::{op}", 7: full_name}
            for row, (op, reads, full_name) in enumerate(ops)
        ]
        nodes[-1][5] = {1: "shape", 16: 19, 12: spec}
        return {1: nodes, 2: name, 5: {1: f"{name}:x", 2: spec}, 6: {1: nodes[-1][2], 2: spec}}

    main = function("main", ("↻loop", ["main:x"], "Default/loop-op0"))
    loop = function(
        "↻loop",
        ("Less:0", ["↻loop:x", "main:w"], "Default/Less-op0"),
        ("Partial:0", ["↻loop", "↻loop:x"], "Default/Partial-op0"),
        ("Partial:0", ["✗done", "↻loop:x"], "Default/Partial-op1"),
        ("Switch:0", ["↻loop:0", "↻loop:1", "↻loop:2"], "Default/Switch-op0"),
        ("↻loop:3", [], "7"),
    )
    done = function("✗done", ("Neg:0", ["✗done:x"], "Default/Neg-op0"))
    primitives = [{1: f"{op}:0", 2: op} for op in ("Less", "Partial", "Switch", "Neg")]
    main[3] = {**spec, 7: "main:w", **data, 13: "fc.weight"}
    return encoded(
        {1: "0.1.1", 2: "MindSpore", 5: "2.10.0", 7: main, 8: [loop, done], 10: little_endian, 12: primitives}
    )


def record(event):
    def check(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", (crc // 2**15 + crc % 2**15 * 2**17 + 0xA282EAD8) % 2**32)

    payload = encoded(event) if isinstance(event, dict) else event
    length = struct.pack("<Q", len(payload))
    return length + check(length) + payload + check(payload)


def summary_records(name="net"):
    scalar = {1: 2.0, 2: 1, 5: {1: {1: "loss"}}}
    return [record({1: 0.0, 3: "MindSpore.Event:1"}), record({1: 1.0, 4: graph(name)}), record(scalar)]


def lineage_event(batch_size=2):
    def texts(**settings):
        return [{1: key, 2: value} for key, value in settings.items()]

    sampler = {1: {1: texts(sampler_name="RandomSampler")}}
    source = {2: {1: texts(op_type="MnistDataset", usage="None")}, 4: sampler}
    resize = {1: {1: texts(tensor_op_name="Resize", tensor_op_params=json.dumps({"size": [8, 9]}))}}
    columns = {1: "input_columns", 2: {1: ['"image"']}}
    mapped = {1: source, 2: {1: texts(op_type="Map"), 2: columns}, 3: resize}
    batch = {1: texts(op_type="Batch"), 3: {1: "drop", 2: True}, 4: {1: "batch_size", 2: batch_size}}
    return {1: 1.0, 9: {1: mapped, 2: batch}}


def summary_folder(folder, begun=100, name="net", batch_size=2):
    """The summary file and the lineage file that it writes there."""
    stem = f"events.out.events.summary.{begun}.0.host"
    return (
        written(folder / f"{stem}_MS", b"".join(summary_records(name))),
        written(folder / f"{stem}_lineage", record(lineage_event(batch_size)) + record({1: 2.0, 6: {}})),
    )
