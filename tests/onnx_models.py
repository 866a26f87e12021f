"""Small ONNX models for any test. Each builder saves one in a folder and returns its path."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'


def build(folder, text, weights=None, name="model.onnx", edit=None):
    """`text` is a graph in ONNX's own syntax, with any functions after it. `edit` may change the model."""
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items()
    )
    if edit:
        edit(model)
    path = folder / name
    path.write_bytes(model.SerializeToString())
    return str(path)


def save_inputs(folder, name="inputs.npz", **arrays):
    np.savez(folder / name, **arrays)
    return str(folder / name)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def mlp(folder):
    """Healthy, with scopes, weights and a symbolic batch: x [batch, 8] to y [batch, 4]."""
    text = """mlp (float[batch, 8] x) => (float[batch, 4] y) {
        ["/net/hidden/MatMul"] product = MatMul(x, w1)
        ["/net/hidden/Add"] sum = Add(product, b1)
        ["/net/hidden/Relu"] hidden = Relu(sum)
        ["/net/head/MatMul"] logits = MatMul(hidden, w2)
        ["/net/head/Softmax"] y = Softmax<axis = -1>(logits)
    }"""
    return build(folder, text, {"w1": normal(8, 16), "b1": normal(16), "w2": normal(16, 4)}, "mlp.onnx")


def root_of_negatives(folder):
    """On made-up inputs, NaN is born in /norm/Sqrt and reaches y."""
    text = """root (float[4, 8] x) => (float[4, 8] y) {
        ["/dense/MatMul"] product = MatMul(x, w)
        ["/norm/Sqrt"] root = Sqrt(product)
        ["/head/Transpose"] turned = Transpose(root)
        ["/head/Transpose_1"] back = Transpose(turned)
        ["/head/Add"] y = Add(back, x)
    }"""
    return build(folder, text, {"w": normal(8, 8)}, "root.onnx")


def masked_attention(folder, mask_a_whole_row=False):
    """A −Inf mask that Softmax absorbs, unless it covers a whole row."""
    mask = np.triu(np.full((6, 6), -np.inf, np.float32), 0 if mask_a_whole_row else 1)
    text = """attention (float[6, 6] x) => (float[6, 6] y) {
        [add_mask] scores = Add(x, mask)
        [softmax] weights = Softmax(scores)
        [mix] y = MatMul(weights, x)
    }"""
    return build(folder, text, {"mask": mask}, "attention.onnx")


def half_overflow(folder):
    """`square` overflows float16, and `divide` turns the Inf into zeros."""
    text = """norm (float[2, 8] x) => (float[2, 8] y) {
        [narrow] half = Cast<to = 10>(x)
        [scale] big = Mul(half, gain)
        [square] squares = Mul(big, big)
        [length] size = ReduceL1(squares)
        [divide] normed = Div(big, size)
        [widen] y = Cast<to = 1>(normed)
    }"""
    return build(folder, text, {"gain": np.float16(2000)}, "half.onnx")


def bad_reshape(folder):
    """The op `fold` fails, because 24 values do not make rows of 5."""
    text = """bad (float[batch, 24] x) => (float[?, 5] y) {
        [relu] positive = Relu(x)
        [fold] y = Reshape(positive, shape)
    }"""
    return build(folder, text, {"shape": np.array([-1, 5])}, "bad_reshape.onnx")


def countdown(folder):
    """A Loop around an If. The branch with `log` is first taken in the third pass, and gives NaN."""
    text = """countdown (float[2] x) => (float[2] last, float[4, 2] logs) {
        trips = Constant<value = int64 {4}>()
        one = Constant<value = float {1}>()
        [size] size = Abs(x)
        [loop] last, logs = Loop(trips, , size) <body = pass (int64 i, bool go, float[2] v)
            => (bool on, float[2] next, float[2] row) {
            on = Identity(go)
            [lower] next = Sub(v, one)
            first = Constant<value = int64 {1}>()
            late = Greater(i, first)
            [choose] row = If(late) <
                then_branch = yes () => (float[2] logged) { less = Neg(size) [log] logged = Log(less) },
                else_branch = no () => (float[2] same) { same = Identity(next) }>
        }>
        [after] unused = Neg(last)
    }"""
    return build(folder, text, name="countdown.onnx")
