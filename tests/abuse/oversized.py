"""Small files that ask for far too much. Each builder returns a model, with any options that go with it."""

import io
import zipfile

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from onnx_models import build

SIDE = 1 << 19
"""A square of float32 with this side is a terabyte."""
_ADDS_W = "g (float[1] x) => (float[?, ?] y) { [last] y = Add(x, w) }"


def as_input(folder):
    return [build(folder, f"g (float[{SIDE}, {SIDE}] x) => (float[?, ?] y) {{ [last] y = Neg(x) }}")]


def as_initializer(folder):
    def declare(model):
        model.graph.initializer.add(
            name="w", dims=[SIDE, SIDE], data_type=TensorProto.FLOAT, raw_data=bytes(4)
        )

    return [build(folder, _ADDS_W, edit=declare)]


def as_sparse_initializer(folder):
    values, indices = (
        numpy_helper.from_array(np.ones(1, np.float32), "w"),
        numpy_helper.from_array(np.array([0])),
    )
    sparse = helper.make_sparse_tensor(values, indices, [SIDE, SIDE])
    return [build(folder, _ADDS_W, edit=lambda model: model.graph.sparse_initializer.append(sparse))]


def _computed(folder, op, **weights):
    text = f"g (float[1] x) => (float[?, ?] y) {{ [vast] w = {op} [last] y = Add(x, w) }}"
    return [build(folder, text, weights)]


def by_constant_of_shape(folder):
    return _computed(folder, "ConstantOfShape(shape)", shape=[SIDE, SIDE])


def by_expand(folder):
    return _computed(folder, "Expand(x, shape)", shape=[SIDE, SIDE])


def by_range(folder):
    return _computed(folder, "Range(one, end, one)", one=np.float32(1), end=np.float32(SIDE * SIDE))


def by_dim(folder):
    return [
        build(folder, "g (float[n] x) => (float[n] y) { [last] y = Neg(x) }"),
        "--dim",
        f"n={SIDE * SIDE}",
    ]


def _npy():
    header = {"descr": "<f4", "fortran_order": False, "shape": (SIDE * SIDE,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(64)


def by_npy_header(folder):
    (folder / "x.npy").write_bytes(_npy())
    return [by_dim(folder)[0], "--inputs", folder / "x.npy"]


def by_zipped_header(folder):
    with zipfile.ZipFile(folder / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", _npy())
        archive.filelist[0].file_size = 4 * SIDE * SIDE + 128
    return [by_dim(folder)[0], "--inputs", folder / "x.npz"]


def nested_scopes(folder, depth=10_000):
    return [
        build(
            folder, f'g (float[1] x) => (float[1] y) {{ ["{"s/" * depth}op"] a = Neg(x) [last] y = Neg(a) }}'
        )
    ]


def nested_bodies(folder, depth=10_000, scope=""):
    """Put together as bytes, since protobuf itself recurses."""

    def field(number, content):
        tagged = TensorProto(raw_data=content).SerializeToString()
        return bytes([number << 3 | 2]) + tagged[1:]

    def leaf(name):
        node = helper.make_node("Neg", ["x"], [name])
        return GraphProto(name="leaf", node=[node], output=[{"name": name}])

    def branching(level, inner):
        node = helper.make_node(
            "If", ["go"], [f"y{level or ''}"], f"{scope}if{level}" if level else "last", else_branch=leaf("e")
        )
        branch = helper.make_attribute("then_branch", GraphProto()).SerializeToString() + field(6, inner)
        rest = GraphProto(name="body", output=[{"name": f"y{level or ''}"}])
        return field(1, node.SerializeToString() + field(5, branch)) + rest.SerializeToString()

    graph = leaf("deepest").SerializeToString()
    for level in reversed(range(depth)):
        graph = branching(level, graph)
    path = build(folder, "g (float[1] x) => () {}", {"go": True})
    with open(path, "ab") as file:
        file.write(field(7, graph))
    return [path]


def cycle(folder):
    return [build(folder, "g (float[1] x) => (float[1] y) { [first] a = Add(x, y) [last] y = Neg(a) }")]


def _calling(folder, calls):
    """`calls` gives each function's callee, which it calls twice."""
    head = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    functions = [f"{head} {name} (a) => (c) {{ b = {op}(a) c = {op}(b) }}" for name, op in calls.items()]
    return [build(folder, "g (float[1] x) => (float[1] y) { [last] y = local.f0(x) }" + " ".join(functions))]


def recursive_functions(folder):
    return _calling(folder, {"f0": "local.f1", "f1": "local.f0"})


def doubling_functions(folder, depth=60):
    """No recursion, but 2 to the power of `depth` ops."""
    return _calling(folder, {f"f{n}": f"local.f{n + 1}" if n + 1 < depth else "Neg" for n in range(depth)})


def scopes_in_bodies(folder):
    """Each at its limit, so that they add up to thousands."""
    return nested_bodies(folder, 30, scope="s/" * 100)


def many_nodes(folder, count=1_000_001):
    path = build(folder, "g (float[1] x) => (float[1] y) { [last] y = Neg(x) }")
    with open(path, "ab") as file:
        file.write(
            ModelProto(graph=GraphProto(node=[{"op_type": "Neg", "input": ["x"]}])).SerializeToString()
            * count
        )
    return [path]


def many_outputs(folder, count=70_000):
    def widen(model):
        model.graph.node[0].output.extend(f"part{n}" for n in range(count - 1))

    return [
        build(
            folder,
            f"g (float[{count}] x) => (float[1] y) {{ [last] y = Split<num_outputs = {count}>(x) }}",
            edit=widen,
        )
    ]


def many_dimensions(folder, count=10_000):
    return [build(folder, f"g (float[{', '.join('1' * count)}] x) => (float[?] y) {{ [last] y = Neg(x) }}")]
