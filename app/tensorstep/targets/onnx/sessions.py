"""Small models as ONNX Runtime sessions that take and give NumPy arrays of any element type."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnxruntime as ort

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.error_text import plain_message
from tensorstep.targets.onnx.numpy_ops import Kernel
from tensorstep.targets.onnx.protos import PLAIN_DTYPES, ModelProto, TensorProto, code_of, dtype_of, to_array
from tensorstep.targets.onnx.sizes import MAX_TENSOR_BYTES
from tensorstep.targets.onnx.values import TensorList

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4
_PLAIN_TYPES = {
    f"tensor({TensorProto.DataType.Name(code).lower()})" for code in (*PLAIN_DTYPES, TensorProto.STRING)
}
_threads: list[int | None] = []


def installed_providers() -> list[str]:
    # Azure's runs no op itself: it calls a web service.
    return [name for name in ort.get_available_providers() if name != "AzureExecutionProvider"]


def find_provider(wanted: str | None) -> str:
    """By its whole name or without the ending, in any case."""
    installed = installed_providers()
    for name in installed:
        if (wanted or CPU).lower() in (name.lower(), name.lower().removesuffix("executionprovider")):
            return name
    raise TensorstepError(
        f"The execution provider {wanted} is not installed: ONNX Runtime has {', '.join(installed)}."
    )


def require_started(provider: str, options: Any) -> None:
    """One that is installed may lack its device or libraries. The runtime then takes the CPU, and only logs it."""
    if provider == CPU:
        return
    model = ModelProto(ir_version=8, opset_import=[{"version": 17}])
    model.graph.name = "probe"
    model.graph.node.add(op_type="Relu", input=["x"], output=["y"])
    for values, name in ((model.graph.input, "x"), (model.graph.output, "y")):
        values.add(name=name).type.tensor_type.elem_type = TensorProto.FLOAT
    try:
        session = ort.InferenceSession(
            model.SerializeToString(), options, [provider, CPU], enable_fallback=False
        )
    except Exception as error:  # the runtime's errors share no narrower base
        raise TensorstepError(f"{provider} did not start: {plain_message(error).rstrip('. ')}.") from None
    if provider not in (started := session.get_providers()):
        raise TensorstepError(
            f"{provider} is installed but did not start, so ONNX Runtime would use {', '.join(started)}: "
            "check its device, driver and libraries."
        )


def session_options(threads: int | None) -> Any:
    """Unoptimised. All sessions of a process share one arena and one pool, whose size the first call sets."""
    if not _threads:
        _threads.append(threads)
        ort.set_global_thread_pool_sizes(threads or 0, 1)
        ort.set_default_logger_severity(_FATAL_ONLY)
        memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"max_mem": MAX_TENSOR_BYTES}))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_ONLY
    options.use_per_session_threads = False
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    return options


@cache
def newest_opset() -> int:
    schemas = ort.capi._pybind_state.get_all_operator_schema()
    return int(max(schema.since_version for schema in schemas if not schema.domain))


def start_session(
    model: ModelProto, reads: Sequence[str], writes: Sequence[str], options: Any, provider: str = CPU
) -> Kernel:
    """`reads` and `writes` name the kernel's inputs and outputs, with "" for those that are left out."""
    providers = list(dict.fromkeys((provider, CPU)))
    session = ort.InferenceSession(model.SerializeToString(), options, providers, enable_fallback=False)
    # The checks of the public `run` cost more than a small op does.
    call, wanted = session._sess.run, [name for name in writes if name]
    results = {each.name: each.type for each in session.get_outputs()}
    types = {*results.values(), *(each.type for each in session.get_inputs())}
    if types <= _PLAIN_TYPES and "" not in reads and "" not in writes:
        return lambda inputs: call(wanted, dict(zip(reads, inputs)), None)
    needs_raw_bytes = any(each.startswith("tensor") for each in types - _PLAIN_TYPES)

    def run(inputs: Sequence[Any]) -> Sequence[Any]:
        feeds = {name: value for name, value in zip(reads, inputs) if name}
        if needs_raw_bytes:
            raw = {name: _to_runtime(value) for name, value in feeds.items()}
            made = [_from_runtime(each) for each in session.run_with_ort_values(wanted, raw)]
        else:
            made = call(wanted, {name: _as_fed(value) for name, value in feeds.items()}, None)
        by_name = dict(zip(wanted, made))
        return [_typed(by_name[name], results[name]) if name else None for name in writes]

    return run


def _as_fed(value: Any) -> Any:
    return list(value) if type(value) is TensorList else value


def _typed(value: Any, type_text: str) -> Any:
    _, is_sequence, element = type_text.partition("seq(tensor(")
    if not is_sequence or value is None:
        return value
    return TensorList(value, dtype_of(TensorProto.DataType.Value(element.rstrip(")").upper())))


def _to_runtime(array: np.ndarray) -> Any:
    if array.dtype.isbuiltin != 2:
        return ort.OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))
    from onnx import numpy_helper

    # The runtime packs 4-bit values as a file does, two to a byte.
    data = numpy_helper.from_array(array).raw_data
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(array.shape), code_of(array.dtype))
    if len(data) != value.tensor_size_in_bytes():
        raise NotImplementedError(f"the runtime lays out {array.dtype.name} in another way")
    if data:
        ctypes.memmove(value.data_ptr(), data, len(data))
    return value


def _from_runtime(value: Any) -> np.ndarray:
    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return to_array(TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data))
