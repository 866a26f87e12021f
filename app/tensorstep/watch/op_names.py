"""What an op does to NaN and Inf, by its name in any framework."""

from __future__ import annotations

from functools import lru_cache


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SYNONYMS = {
    "realdiv": "div", "truedivide": "div", "divide": "div", "multiply": "mul", "addv2": "add", "biasadd": "add",
    "subtract": "sub", "inv": "reciprocal", "tocopy": "cast", "castlike": "cast", "clip": "clamp",
    "safesoftmax": "softmax", "arccos": "acos", "arcsin": "asin", "arctanh": "atanh",
    "addext": "add", "subext": "sub", "adds": "add", "subs": "sub", "muls": "mul", "divs": "div", "sumext": "sum",
    "meanext": "mean", "powtensorscalar": "pow", "clampscalar": "clamp", "matmulext": "matmul",
    "logsoftmaxext": "logsoftmax", "acosext": "acos", "asinext": "asin",
    "power": "pow", "reluv2": "relu",
}  # fmt: skip

ELEMENTWISE = names(
    """add sub rsub mul div neg abs sqrt rsqrt log log2 log10 log1p exp exp2 expm1 pow square reciprocal
    cast clone identity detach alias relu leakyrelu gelu silu sigmoid tanh erf softplus sin cos tan sinh
    cosh acos asin atanh acosh clamp clampmin clampmax maximum minimum where maskedfill nantonum addcdiv
    addcmul lerp floor ceil round sign mod fmod remainder xlogy logit"""
)

DIVISOR_PORT = {"div": 1, "addcdiv": 2, "reciprocal": 0, "rsqrt": 0, "pow": 0}
"""Ops that turn an Inf at this input into a zero."""

SWALLOWS_NAN = names(
    """relu relu6 clamp max min maximum minimum reducemax reducemin maxpool globalmaxpool argmax argmin
    cast quantizelinear dynamicquantizelinear hardmax topk hardsigmoid thresholdedrelu sign sigmoid tanh
    softmax"""
)
"""Ops whose finite result is garbage if a NaN went in, unlike `where` and the like, which drop it on purpose."""

MIXES_VALUES = names("""matmul gemm mm addmm bmm conv conv2d convolution convtranspose linear einsum""")
"""No mask is meant to go through these."""

BATCH_NORMS = names(
    """batchnormalization nativebatchnorm nativebatchnormlegit nativebatchnormlegitnotraining cudnnbatchnorm
    miopenbatchnorm batchnormwithupdate batchnormnoupdate"""
)
"""Their last tensor is a variance. Outside training they divide by its root."""

LOSSES = names(
    """nlllossforward nllloss2dforward mseloss smoothl1loss huberloss binarycrossentropy binarycrossentropywithlogits"""
)
"""Of ATen's ops: these take predictions, and then targets."""

FROM_OUTSIDE = names("liftfresh liftfreshcopy input")
"""These bring in values that Python or NumPy made."""

SCALES = names("add sub rsub mul div addcdiv addcmul lerp pow")
"""A number that these are given is a factor or a term, and not a value to fill in."""

UNINITIALISED = names("empty emptylike emptystrided emptypermuted newempty newemptystrided resize resizeas")
"""Of ATen's ops: the result holds whatever its memory held."""

IGNORES_SELF = names(
    """copy fill zero uniform normal random bernoulli exponential cauchy geometric lognormal liftfresh
    liftfreshcopy zeroslike oneslike fulllike randlike randnlike randintlike newzeros newones newfull"""
)
"""Of ATen's ops: the values of the first input do not matter."""

ACTIVATIONS = names(
    """elu celu selu fastgelu gelu hsigmoid hswish hardsigmoid hardswish hardtanh leakyrelu logsigmoid
    logsigmoidforward logsoftmax prelu prelukernel relu relu6 sigmoid silu swish mish softmax softplus
    softsign tanh"""
)


_HANDS_ON = names("load depend return tuplegetitem listgetitem realtuplegetitem")


def hands_on(op: str) -> bool:
    """Whether it is one of MindSpore's that run no kernel, and whose result is their first input."""
    return plain_name(op) in _HANDS_ON


@lru_cache(maxsize=4096)
def plain_name(op: str) -> str:
    """`Div`, `RealDiv`, `aten.div_.Tensor` and `aten._foreach_div.List` are all `div`."""
    name = op.split(".")[1] if op.startswith(("aten.", "prims.")) else op
    name = name.removeprefix("_foreach").replace("_", "").lower()
    return _SYNONYMS.get(name, name)
