import numpy as np
import pytest

from tensorstep.graph.model import Node
from tensorstep.watch.origin import Op, Tracer
from tensorstep.watch.tensor_adapter import TensorAdapter


class Script:
    """Runs NumPy functions as named ops under a tracer."""

    def __init__(self):
        self.adapter = TensorAdapter()
        self.tracer = Tracer(self.adapter, lambda node, port: None)

    def __call__(self, op, function, *inputs, name=None, kind="op"):
        with np.errstate(all="ignore"):
            output = np.array(function(*inputs))
        node = Node(name or op, op, kind)
        self.tracer.follow(Op(node, 0, 0, inputs, [output], [self.adapter.faults(output)]))
        return output

    def stored(self, values, name="stored"):
        return self("Constant", lambda: np.array(values, np.float32), name=name, kind="constant")

    def blame(self, output):
        self.tracer.reach(output, Node("y", "Output"), "it reached y")
        return [outcome.taint.source.explanation for outcome in self.tracer.harms]


@pytest.fixture
def op():
    return Script()


def f32(*values):
    return np.array(values, np.float32)


def softmax(x):
    shifted = np.exp(x - x.max(-1, keepdims=True))
    return shifted / shifted.sum(-1, keepdims=True)


def test_an_inf_that_later_turns_nan_is_the_origin(op):
    big = op("Exp", np.exp, f32(1, 100))
    (blame,) = op.blame(op("Sub", np.subtract, big, big))
    assert blame.startswith("Inf born in Exp (Exp), step 0: 1 of 2 results overflows float32")


def test_a_mask_is_absorbed_unless_it_covers_a_row(op):
    scores = np.ones((2, 2), np.float32)
    assert op.blame(op("Softmax", softmax, op("Add", np.add, scores, op.stored([0, -np.inf])))) == []
    masked = op("Add", np.add, scores, op.stored([[0, 0], [-np.inf, -np.inf]]))
    assert op.blame(op("Softmax", softmax, masked)) == [
        "NaN born in Softmax (Softmax), step 0: 1 of 2 rows is masked entirely (all −Inf)"
    ]


def test_zero_times_a_meant_inf_blames_the_product(op):
    (blame,) = op.blame(op("Mul", np.multiply, f32(0, 1), op.stored(-np.inf)))
    assert blame == "NaN born in Mul (Mul), step 0: 0 × Inf in 1 of 2 places"


def test_an_inf_in_a_weight_blames_the_weight(op):
    weight = op.stored([[1, 2], [3, np.inf]], name="w")
    assert "born in w" in op.blame(op("MatMul", np.matmul, f32(1, 0), weight))[0]


def test_a_nan_that_where_drops_takes_no_blame_for_its_neighbour(op):
    x = f32(-1, 0.25, 4)
    root = op("Sqrt", np.sqrt, x)
    logarithm = op("Log", np.log, op("Sub", np.subtract, root, f32(1)))
    (blame,) = op.blame(op("Where", np.where, x > 0, logarithm, f32(0)))
    assert blame.startswith("NaN born in Log")


def test_where_absorbs(op):
    x = f32(-1, 4)
    assert op.blame(op("Where", np.where, x > 0, op("Sqrt", np.sqrt, x), f32(0))) == []
    assert [outcome.text for outcome in op.tracer.absorbed] == ["Where (Where) absorbed it"]


def test_dividing_by_an_overflow_is_harm_except_in_a_sigmoid(op):
    sigmoid = op("Div", np.divide, f32(1), op("Add", np.add, op("Exp", np.exp, f32(200)), f32(1)))
    assert op.blame(sigmoid) == []
    assert (
        "born in Mul"
        in op.blame(op("Reciprocal", np.reciprocal, op("Mul", np.multiply, f32(1e30), f32(1e30))))[0]
    )


def test_a_nan_that_relu_hides_is_harm(op):
    assert "born in Log" in op.blame(op("Relu", lambda x: np.fmax(x, 0), op("Log", np.log, f32(-1, 2))))[0]


def test_taints_go_with_their_tensors(op):
    op("Sqrt", np.sqrt, f32(-1))
    assert not op.tracer.tainted
