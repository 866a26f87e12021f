"""Run single ops on ONNX Runtime, each as a model of its own."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnxruntime as ort

from tensorstep.targets.onnx.order import Entry
from tensorstep.targets.onnx.protos import ModelProto, NodeProto, TensorProto, ValueInfoProto, code_of
from tensorstep.targets.onnx.shortcuts import DECLINED, Kernel, shortcut_for
from tensorstep.targets.onnx.stored import Storage

# Every supported runtime reads this version, and no op's meaning depends on it.
_IR_VERSION = 10
_SURELY_KNOWN_OPSET = 21
_FATAL_ONLY = 4
# A session that owns its weight packs it once instead of on every call, at the price of a second copy.
_PACKING_BUDGET = 128 << 20
_WORTH_PACKING = 64 << 10
_BOILERPLATE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Non-zero status code returned while running \S+ node\. Name:'(?:op)?' Status Message: "
    r"|Exception during (?:initialization|loading): "
    r"|This is an invalid model\. |In Node, \(.*\) , Error "
    r"|Node \(op\) Op \(\w+\) |\[\w+InferenceError\] "
    r"|(?:[A-Z]:)?[\w/\\.-]+\.(?:cc|h|cpp):\d+ "
    r"(?:[^()]*?::[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^]]*\])? |\w+ )?"
    r"| (?:in node|for node with name|node with name) (?:\(op\)|'op')"
)
_FAILED_CHECK = re.compile(r"^.* was false\. (?=\S)")


class Runtime:
    """Only one can exist in a process, since all sessions share one thread pool and memory arena."""

    def __init__(self, header: ModelProto, storage: Storage, threads: int | None) -> None:
        """`header` has the model's opsets and functions."""
        self._header, self._storage = header, storage
        self._functions = {(each.domain, each.name) for each in header.functions}
        self._kernels: dict[tuple[Any, ...], Kernel] = {}
        self._packing_budget = _PACKING_BUDGET
        ort.set_global_thread_pool_sizes(threads or 0, 1)
        ort.set_default_logger_severity(_FATAL_ONLY)
        memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))
        self._options = options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        options.use_per_session_threads = False
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.use_env_allocators", "1")

    def kernel(self, entry: Entry, inputs: Sequence[Any], fixed: Container[str]) -> Kernel:
        """`inputs` give the types, which the file need not declare. `fixed` names the stored tensors."""
        if self._is_worth_packing(entry, inputs, fixed):
            return self._packed_kernel(*inputs)
        shortcut = shortcut_for(entry.proto)
        if shortcut is None:
            return self._session_kernel(entry, inputs)
        fallback: Kernel | None = None

        def run(inputs: Sequence[Any]) -> Sequence[Any]:
            nonlocal fallback
            if fallback is None:
                try:
                    return (shortcut(*inputs),)
                except DECLINED:
                    fallback = self._session_kernel(entry, inputs)
            return fallback(inputs)

        return run

    @staticmethod
    def plain_message(error: Exception) -> str:
        """The error without status codes, C++ signatures and the name that the op has here."""
        text = _BOILERPLATE.sub("", " ".join(str(error).split()))
        return _FAILED_CHECK.sub("", text) or type(error).__name__

    def _is_worth_packing(self, entry: Entry, inputs: Sequence[Any], fixed: Container[str]) -> bool:
        return (
            (entry.proto.domain, entry.proto.op_type, len(inputs)) == ("", "MatMul", 2)
            and entry.reads[1] in fixed
            and inputs[1].dtype == np.float32
            and _WORTH_PACKING <= inputs[1].nbytes <= self._packing_budget
        )

    def _packed_kernel(self, data: np.ndarray, weight: np.ndarray) -> Kernel:
        self._packing_budget -= weight.nbytes
        proto = NodeProto(name="op", op_type="MatMul", input=["input_0", "input_1"], output=["output_0"])
        model = self._model(proto, {"input_0": data})
        model.graph.initializer.add(
            name="input_1", dims=weight.shape, data_type=TensorProto.FLOAT, raw_data=weight.tobytes()
        )
        return self._start(model, ["input_0"], ["output_0"])

    def _session_kernel(self, entry: Entry, inputs: Sequence[Any]) -> Kernel:
        proto = NodeProto(name="op", op_type=entry.proto.op_type, domain=entry.proto.domain)
        proto.attribute.extend(entry.proto.attribute)
        if entry.proto.overload:
            proto.overload = entry.proto.overload
        reads, writes = entry.reads, entry.writes
        if not entry.has_bodies:
            # With neutral names, ops that are alike share one session. Bodies refer to the real names.
            reads = [name and f"input_{port}" for port, name in enumerate(reads)]
            writes = [name and f"output_{slot}" for slot, name in enumerate(writes)]
        proto.input.extend(reads[: len(entry.proto.input)])
        proto.output.extend(writes)
        types = [getattr(value, "dtype", id(entry)) for value in inputs if value is not None]
        key = (proto.SerializeToString(), *types)
        if key not in self._kernels:
            self._kernels[key] = self._start(self._model(proto, dict(zip(reads, inputs))), reads, writes)
        return self._kernels[key]

    def _model(self, proto: NodeProto, inputs: dict[str, Any]) -> ModelProto:
        model = ModelProto(ir_version=_IR_VERSION, opset_import=self._header.opset_import)
        # Bodies and functions may call any function.
        if (proto.domain, proto.op_type) in self._functions or any(
            each.HasField("g") for each in proto.attribute
        ):
            model.functions.extend(self._header.functions)
        model.graph.name = "op"
        model.graph.node.append(proto)
        self._storage.inline(model)
        _lower_opset(model, proto)
        model.graph.input.extend(_declare(name, value) for name, value in inputs.items() if name)
        model.graph.output.extend(ValueInfoProto(name=name) for name in proto.output if name)
        return model

    def _start(self, model: ModelProto, reads: list[str], writes: list[str]) -> Kernel:
        session = ort.InferenceSession(
            model.SerializeToString(), self._options, ["CPUExecutionProvider"], enable_fallback=False
        )
        # The checks of the public `run` cost more than a small op does.
        call, wanted = session._sess.run, [name for name in writes if name]
        if "" not in reads and "" not in writes:
            return lambda inputs: call(wanted, dict(zip(reads, inputs)), None)

        def run_with_gaps(inputs: Sequence[Any]) -> Sequence[Any]:
            results = iter(call(wanted, {name: value for name, value in zip(reads, inputs) if name}, None))
            return [next(results) if name else None for name in writes]

        return run_with_gaps


def _lower_opset(model: ModelProto, proto: NodeProto) -> None:
    """An opset that is newer than the runtime leaves most ops as they were, and those can still run."""
    for opset in (
        *model.opset_import,
        *(each for function in model.functions for each in function.opset_import),
    ):
        if opset.domain or opset.version <= _SURELY_KNOWN_OPSET or opset.version <= _newest_opset():
            continue
        from onnx import defs

        is_standard = not proto.domain and defs.has(proto.op_type)
        if not is_standard or defs.get_schema(proto.op_type, opset.version).since_version <= _newest_opset():
            opset.version = _newest_opset()


@cache
def _newest_opset() -> int:
    schemas = ort.capi._pybind_state.get_all_operator_schema()
    return max(schema.since_version for schema in schemas if not schema.domain)


def _declare(name: str, value: Any) -> ValueInfoProto:
    info = ValueInfoProto(name=name)
    if isinstance(value, np.ndarray):
        info.type.tensor_type.elem_type = code_of(value.dtype)
    else:
        element = info.type.sequence_type.elem_type.tensor_type
        element.elem_type = code_of(value[0].dtype) if value else TensorProto.FLOAT
    return info
