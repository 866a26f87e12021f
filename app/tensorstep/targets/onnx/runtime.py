"""Choose how each op runs: in NumPy, on ONNX Runtime as a model of its own, or on `onnx.reference`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tensorstep.targets.onnx.error_text import plain_message
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.numpy_ops import DECLINED, Kernel, shortcut_for
from tensorstep.targets.onnx.old_opsets import is_too_old, updated_kernel
from tensorstep.targets.onnx.order import Entry
from tensorstep.targets.onnx.plan import Plan, function_key
from tensorstep.targets.onnx.protos import ModelProto, NodeProto, TensorProto, ValueInfoProto, code_of
from tensorstep.targets.onnx.sessions import (
    CPU,
    find_provider,
    newest_opset,
    require_started,
    session_options,
    start_session,
)
from tensorstep.targets.onnx.stored import constant_of
from tensorstep.targets.onnx.values import TensorList

# Every supported runtime reads this version, and no op's meaning depends on it.
IR_VERSION = 10
_SURELY_KNOWN_OPSET = 21
# A session that owns its weight packs it once instead of on every call, at the price of a second copy.
_PACKING_BUDGET = 128 << 20
_WORTH_PACKING = 64 << 10
# A kernel that has been made can still say, once it sees its inputs, that it lacks this case.
_LACKS_THE_CASE = re.compile(
    r"not.?(yet )?(implemented|support|defined for)|unsupported|only support|must have the shape set", re.I
)
# The runtime does not check these for inputs that are left out, and crashes.
_VARIADIC = ("Concat", "Einsum", "Max", "Mean", "Min", "SequenceConstruct", "Sum")

OnFallback = Callable[[str], object]


class Runtime:
    """Makes the kernel, a plain function of arrays, that the `Executor` calls for one op."""

    def __init__(self, model: Model, threads: int | None = None, provider: str | None = None) -> None:
        self._model = model
        self.provider = find_provider(provider)
        self._functions = set(map(function_key, model.functions))
        self._options = session_options(threads)
        require_started(self.provider, self._options)
        self._kernels: dict[tuple[Any, ...], tuple[Kernel, str]] = {}
        """With the reason why the runtime refused it, if it did."""
        self._packing_budget = _PACKING_BUDGET

    def kernel(self, entry: Entry, inputs: Sequence[Any], plan: Plan, on_fallback: OnFallback) -> Kernel:
        """`inputs` give the types, which the file need not declare."""
        if entry.proto.op_type == "Constant" and (tensor := constant_of(entry.proto)) is not None:
            value = self._model.storage.array(tensor, entry.name)
            return lambda _: (value,)
        if self._is_worth_packing(entry, inputs, plan):
            return self._packed_kernel(plan, *inputs)
        shortcut = shortcut_for(entry.proto)
        if shortcut is None:
            return self._op_kernel(entry, inputs, plan, on_fallback)
        slower: Kernel | None = None

        def run(inputs: Sequence[Any]) -> Sequence[Any]:
            nonlocal slower
            if slower is None:
                try:
                    return (shortcut(*inputs),)
                except DECLINED:
                    slower = self._op_kernel(entry, inputs, plan, on_fallback)
            return slower(inputs)

        return run

    def _is_worth_packing(self, entry: Entry, inputs: Sequence[Any], plan: Plan) -> bool:
        return (
            (entry.proto.domain, entry.proto.op_type, len(inputs), self.provider) == ("", "MatMul", 2, CPU)
            and entry.reads[1] in plan.fixed
            and inputs[1].dtype == np.float32
            and _WORTH_PACKING <= inputs[1].nbytes <= self._packing_budget
        )

    def _packed_kernel(self, plan: Plan, data: np.ndarray, weight: np.ndarray) -> Kernel:
        self._packing_budget -= weight.nbytes
        proto = NodeProto(name="op", op_type="MatMul", input=["input_0", "input_1"], output=["output_0"])
        model = self._one_op_model(proto, {"input_0": data}, plan)
        model.graph.initializer.add(
            name="input_1", dims=weight.shape, data_type=TensorProto.FLOAT, raw_data=weight.tobytes()
        )
        return start_session(for_runtime(model), ["input_0"], ["output_0"], self._options)

    def _op_kernel(self, entry: Entry, inputs: Sequence[Any], plan: Plan, on_fallback: OnFallback) -> Kernel:
        proto = NodeProto(name="op", op_type=entry.proto.op_type, domain=entry.proto.domain)
        proto.attribute.extend(entry.proto.attribute)
        if entry.proto.overload:
            proto.overload = entry.proto.overload
        reads, writes = entry.reads, entry.writes
        if not entry.has_bodies:
            # With neutral names, ops that are alike share one session. Bodies refer to the real names.
            reads = [name and f"input_{port}" for port, name in enumerate(reads)]
            writes = [name and f"output_{slot}" for slot, name in enumerate(writes)]
        # A function's caller may leave out an input that its ops name.
        reads = [name if value is not None else "" for name, value in zip(reads, inputs)]
        proto.input.extend(reads[: len(entry.proto.input)])
        if "" in reads and proto.op_type in _VARIADIC and not proto.domain:
            raise ValueError("one of its inputs is left out, and none is optional")
        proto.output.extend(writes)
        types = [(type(value), getattr(value, "dtype", None)) for value in inputs]
        key = (proto.SerializeToString(), id(plan.opsets), *types)

        def fall_back(refusal: Exception, values: Sequence[Any]) -> None:
            model = self._one_op_model(proto, dict(zip(reads, values)), plan)
            self._kernels[key] = _checked_reference(model, reads, writes, refusal), plain_message(refusal)

        if key not in self._kernels:
            model = for_runtime(self._one_op_model(proto, dict(zip(reads, inputs)), plan))
            try:
                self._kernels[key] = self._start(model, reads, writes), ""
            except Exception as refusal:  # the runtime's errors share no narrower base
                fall_back(refusal, inputs)
        kernel, reason = self._kernels[key]
        if reason:
            on_fallback(reason)

        def run(values: Sequence[Any]) -> Sequence[Any]:
            nonlocal kernel, reason
            try:
                return kernel(values)
            except Exception as refusal:
                if reason or not (
                    type(refusal).__name__.startswith("NotImplemented")
                    or _LACKS_THE_CASE.search(str(refusal))
                ):
                    raise
                fall_back(refusal, values)
            kernel, reason = self._kernels[key]
            on_fallback(reason)
            return kernel(values)

        return run

    def _start(self, model: ModelProto, reads: list[str], writes: list[str]) -> Kernel:
        start = partial(
            start_session, reads=reads, writes=writes, options=self._options, provider=self.provider
        )
        try:
            return start(model)
        except Exception:
            if is_too_old(model):
                with suppress(Exception):
                    return updated_kernel(model, start)
            raise

    def _one_op_model(self, proto: NodeProto, inputs: dict[str, Any], plan: Plan) -> ModelProto:
        model = ModelProto(ir_version=IR_VERSION, opset_import=plan.opsets)
        # Bodies and functions may call any function.
        if function_key(proto) in self._functions or any(each.HasField("g") for each in proto.attribute):
            model.functions.extend(self._model.functions)
        model.graph.name = "op"
        model.graph.node.append(proto)
        self._model.storage.inline(model)
        model.graph.input.extend(declare(name, value) for name, value in inputs.items() if name)
        model.graph.output.extend(ValueInfoProto(name=name) for name in proto.output if name)
        return model


def _checked_reference(model: ModelProto, reads: list[str], writes: list[str], refusal: Exception) -> Kernel:
    """If the reference cannot run the op either, the runtime's words are the better ones."""
    from tensorstep.targets.onnx.reference import reference_kernel

    try:
        return reference_kernel(model, reads, writes)
    except NotImplementedError:
        if "not a registered" not in str(refusal) and "No Op registered" not in str(refusal):
            raise refusal from None
        op = model.graph.node[0]
        name = f"{op.domain}.{op.op_type}".lstrip(".")
        raise ValueError(f"neither ONNX Runtime nor onnx.reference knows the op {name}") from None
    except Exception:  # its errors share no narrower base
        raise refusal from None


def for_runtime(model: ModelProto) -> ModelProto:
    """An opset that is newer than the runtime leaves most ops as they were, and those can still run."""
    proto = model.graph.node[0]
    for opset in (
        *model.opset_import,
        *(each for function in model.functions for each in function.opset_import),
    ):
        if opset.domain or opset.version <= _SURELY_KNOWN_OPSET or opset.version <= newest_opset():
            continue
        from onnx import defs

        is_standard = not proto.domain and defs.has(proto.op_type)
        if not is_standard or defs.get_schema(proto.op_type, opset.version).since_version <= newest_opset():
            opset.version = newest_opset()
    return model


def declare(name: str, value: Any) -> ValueInfoProto:
    """Its type, and no shape."""
    info = ValueInfoProto(name=name)
    if isinstance(value, np.ndarray):
        info.type.tensor_type.elem_type = code_of(value.dtype)
    elif isinstance(value, TensorList):
        info.type.sequence_type.elem_type.tensor_type.elem_type = code_of(value.dtype)
    else:
        raise TypeError("an op that reads a map cannot be run by itself")
    return info
