"""The ops that the planner knows, by category. New names go last in theirs, since an op's place here is a feature."""

from __future__ import annotations

CATEGORIES = (
    "matrix",
    "accumulating",
    "elementwise",
    "broadcast",
    "reduce",
    "reshape",
    "concat and slice",
    "complex",
)
_NAMES = {
    "matrix": "Conv ConvTranspose MatMul Gemm Einsum MatMulInteger ConvInteger QLinearConv QLinearMatMul FusedConv "
    "FusedGemm FusedMatMul MatMulNBits",
    "accumulating": "MaxPool AveragePool LpPool CumSum LRN",
    "elementwise": "Relu LeakyRelu Clip Neg Abs Sign Floor Ceil Round Sqrt Reciprocal Not Cast Identity Dropout "
    "HardSigmoid HardSwish IsNaN IsInf QuantizeLinear DequantizeLinear Add Sub Mul Div Sum Mean Min Max PRelu Where "
    "Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor Mod",
    "broadcast": "Expand Tile BatchNormalization",
    "reduce": "ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp "
    "ArgMax ArgMin GlobalAveragePool GlobalMaxPool",
    "reshape": "Reshape Flatten Squeeze Unsqueeze Transpose DepthToSpace SpaceToDepth",
    "concat and slice": "Concat Split Slice Pad Gather GatherElements GatherND Trilu",
    "complex": "Exp Log Pow Erf Tanh Sigmoid Sin Cos Softplus Softsign Elu Selu Celu Mish Gelu Softmax LogSoftmax "
    "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization LpNormalization Resize Upsample "
    "DynamicQuantizeLinear",
}
CATEGORY_OF = {name: category for category, names in _NAMES.items() for name in names.split()}
CODE_OF = {
    name: 100 * (CATEGORIES.index(category) + 1) + place
    for category, names in _NAMES.items()
    for place, name in enumerate(names.split())
}
MOVES_NOTHING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout")
