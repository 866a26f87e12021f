"""Print a digest of each op in PyTorch's own test database: of its results, gradients and second gradients.

With an argument N, only every Nth op is run, and those that have gone wrong before.
"""

import hashlib
import sys
import warnings
from itertools import islice

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

ALWAYS = (
    "abs",
    "norm",
    "nn.functional.normalize",
    "nn.functional.l1_loss",
    "linalg.eig",
    "linalg.pinv",
    "sgn",
)
SAMPLES = 3


def tensors(value):
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def digest(value):
    found = hashlib.sha1()
    for tensor in tensors(value):
        dense = tensor.detach().to_dense().resolve_conj().resolve_neg()
        found.update(repr((dense.dtype, dense.tolist())).encode())
    return found.hexdigest()[:8]


def gradients(outputs, inputs):
    outputs = [each for each in tensors(outputs) if each.requires_grad]
    if not outputs:
        return []
    weights = [torch.randn_like(each.to_dense(), requires_grad=True) for each in outputs]
    return torch.autograd.grad(outputs, inputs, weights, create_graph=True, allow_unused=True)


def digests(op, sample):
    inputs = [each for each in tensors((sample.input, sample.args, sample.kwargs)) if each.requires_grad]
    try:
        value = op(sample.input, *sample.args, **sample.kwargs)
        yield "uninitialised" if "empty" in op.name else digest(value)
        for _ in range(2 if inputs else 0):
            value = gradients(value, inputs)
            yield digest(value)
    except Exception as error:
        yield type(error).__name__


warnings.simplefilter("ignore")
torch.set_num_threads(1)
stride = int(sys.argv[1]) if sys.argv[1:] else 1
for number, op in enumerate(op_db):
    for dtype in (torch.float32, torch.complex64):
        if (number % stride == 0 or op.name in ALWAYS) and op.supports_dtype(dtype, "cpu"):
            torch.manual_seed(0)
            learns = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
            samples = list(islice(op.sample_inputs("cpu", dtype, requires_grad=learns), SAMPLES))
            results = ["/".join(digests(op, sample)) for sample in samples]
            print("op", op.full_name, dtype, *results, flush=True)
