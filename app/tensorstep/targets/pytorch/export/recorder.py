"""Record a forward pass by the functions that it calls, which are the words that its author used."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from tensorstep.graph.model import Frame, Graph, Kind, Node, Port, Program, TensorSpec
from tensorstep.targets.pytorch.export.example import array_of
from tensorstep.targets.pytorch.storage import version_of
from tensorstep.targets.script.frames import full_stack, is_ours, is_users, positions, user_stack
from tensorstep.watch.sketch import sketch
from tensorstep.wire.exports import WRITE_THROUGH_VIEW, Call, EagerRun

_KEPT_BYTES = 256 << 20
_MOST_LINES = 1_000_000
_DRAWS = ("rand", "randn", "rand_like", "randn_like")
_READS = (
    "item",
    "tolist",
    "numpy",
    "array",
    "bool",
    "int",
    "float",
    "index",
    "equal",
    "allclose",
    "is_nonzero",
)
_TENSOR_PROPERTIES = ("data", "T", "mT", "H", "mH", "real", "imag")
_ABOUT_A_TENSOR = (
    "size",
    "dim",
    "numel",
    "stride",
    "len",
    "is_contiguous",
    "is_floating_point",
    "format",
    "repr",
)
_TORCH, _NUMPY = (os.path.dirname(str(each.__file__)) + os.sep for each in (torch, np))


class Draws(TorchFunctionMode):
    """Keeps only the random numbers. Any mode also turns off the fused attention, which no exporter uses."""

    def __init__(self) -> None:
        super().__init__()
        self.drawn: list[np.ndarray] = []

    def begin(self, inputs: Sequence[Any], names: Sequence[Sequence[str]]) -> None:
        pass

    def watching(self) -> contextlib.AbstractContextManager[Any]:
        return self

    def end(self, outputs: Sequence[Any]) -> EagerRun:
        return EagerRun()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in _DRAWS:
            self.drawn.append(array_of(result).copy())
        return result


class Recorder(Draws):
    """Makes a node for each call, and saves its values as `NODE_SLOT.npy` while they fit the budget."""

    def __init__(self, name: str, modules: dict[str, Any], built_at: Any, folder: Path) -> None:
        super().__init__()
        self._names = {id(module): name for name, module in modules.items()}
        self._weights = {
            id(each): f"{name}.{key}".lstrip(".")
            for name, module in modules.items()
            for key, each in module.named_parameters(recurse=False)
        }
        self._built_at, self._folder, self._room = built_at, folder, _KEPT_BYTES
        self._program, self._run = Program(), EagerRun()
        self._program.add_graph(Graph(name))
        self._producers: Any = WeakIdKeyDictionary()
        self._writers: Any = WeakIdKeyDictionary()
        """By storage, the last node that wrote into it."""
        self._entered: list[Any] = []
        self._visits: Counter[str] = Counter()
        self._caller: FrameType | None = None

    def begin(self, inputs: Sequence[Any], names: Sequence[Sequence[str]]) -> None:
        for number, (value, known) in enumerate(zip(inputs, names)):
            self._add(
                "input", "input", (), [torch.as_tensor(value)], known[0] if known else f"input_{number}"
            )

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._caller, tracing = sys._getframe(2), sys.gettrace()
        with (
            register_module_forward_pre_hook(lambda module, _: self._entered.append(module)),
            register_module_forward_hook(self._leave, always_call=True),
            self,
        ):
            sys.settrace(lambda frame, *_: self._note_line if _is_models(frame.f_code.co_filename) else None)
            try:
                yield
            finally:
                sys.settrace(tracing)

    def end(self, outputs: Sequence[Any]) -> EagerRun:
        for number, value in enumerate(outputs):
            self._add("output", "output", [self._port_of(value)], [value], f"output_{number}")
        self._run.program, self._caller = self._program.to_json(), None
        return self._run

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name_of(func), kwargs or {}
        if not name:
            return func(*args, **kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        ports, versions = [*map(self._port_of, tensors)], [*map(version_of, tensors)]
        result = super().__torch_function__(func, types, args, kwargs)
        written = [each for each, before in zip(tensors, versions) if version_of(each) != before]
        made = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
        made = made or written or tensors[: func.__name__ == "__set__"]
        if made or name in _READS:
            given = {**{str(number): each for number, each in enumerate(args)}, **kwargs}
            texts = {key: _text(each) for key, each in given.items() if not isinstance(each, torch.Tensor)}
            if isinstance(result, (int, float)):
                texts["result"] = repr(result)
            node = self._add("op", name, ports, made, attributes=texts)
            for each in written:
                self._writers[_memory(each)] = node
        return result

    def _leave(self, *_: Any) -> None:
        del self._entered[-1:]

    def _note_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line" and len(self._run.lines) < _MOST_LINES:
            self._run.lines.append((frame.f_code.co_filename, frame.f_lineno))
        return self._note_line

    def _port_of(self, tensor: Any) -> Port:
        if tensor not in self._producers:
            weight = self._weights.get(id(tensor), "")
            kind: Kind = "weight" if weight else "constant"
            self._add(kind, kind, (), [tensor], weight)
        port, writer = self._producers[tensor], self._writers.get(_memory(tensor))
        if writer is not None and writer.id > port.node:
            node = self._add("op", WRITE_THROUGH_VIEW, [port, Port(writer.id)], [tensor], like=writer)
            return Port(node.id)
        return port

    def _add(
        self,
        kind: Kind,
        op: str,
        ports: Sequence[Port],
        tensors: Sequence[Any],
        name: str = "",
        attributes: dict[str, str] | None = None,
        like: Node | None = None,
    ) -> Node:
        if like is not None:
            stack, call = like.stack, self._run.calls[like.id]
        elif kind in ("input", "output"):
            stack, call = (), Call(name, "", len(self._run.lines))
        else:
            stack, call = self._place()
        self._visits[site := f"{call.site} {op}"] += 1
        node = Node(
            name, op, kind, scope=tuple(filter(None, call.module.split("."))), label=name.rpartition(".")[2] or op,
            inputs=tuple(ports), attributes=attributes or {}, stack=stack,
            outputs=tuple(TensorSpec("", str(each.dtype)[6:], _shape(each)) for each in tensors),
        )  # fmt: skip
        self._program.add(node)
        self._run.calls.append(call._replace(site=f"{site}#{self._visits[site]}"))
        self._run.sketches.append([])
        for slot, tensor in enumerate(tensors):
            self._producers[tensor] = Port(node.id, slot)
            array = array_of(tensor) if kind != "weight" and _is_dense(tensor) else None
            self._run.sketches[-1].append(None if array is None else sketch(array))
            if array is not None and array.nbytes <= self._room:
                self._room -= array.nbytes
                np.save(self._folder / f"{node.id}_{slot}.npy", array)
        return node

    def _place(self) -> tuple[tuple[Frame, ...], Call]:
        calls = positions(sys._getframe(1), self._caller)
        module = next((each for each in reversed(self._entered) if id(each) in self._names), None)
        name, stack = self._names.get(id(module), ""), user_stack(calls)
        nearest = full_stack([each for each in calls if _is_models(each[0])][:1])
        library = nearest[0] if nearest and nearest[:1] != stack[:1] else None
        if not (stack or library):
            built = (self._built_at[each] for each in reversed(self._entered) if each in self._built_at)
            stack = user_stack([*built][:1])
        return stack or nearest, Call(
            f"{hash(calls)} {name}", name, len(self._run.lines), library if stack else None
        )


@cache
def _is_models(file: str) -> bool:
    """The user's code or a library's, but not PyTorch's, Python's or ours."""
    is_library = "-packages" in file and not file.startswith((_TORCH, _NUMPY)) and not is_ours(file)
    return is_library or is_users(file)


def _name_of(func: Any) -> str:
    """Empty for what only asks about a tensor."""
    name = getattr(func, "__name__", "call")
    if name in ("__get__", "__set__"):
        name = getattr(func.__self__, "__name__", "")
        return name if name in _TENSOR_PROPERTIES else ""
    name = name[2:-2] if name.startswith("__") else name.lstrip("_")
    return "" if name in _ABOUT_A_TENSOR else name


def _text(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_text, value[:16]))}]"
    if isinstance(value, slice):
        return ":".join("" if each is None else _text(each) for each in (value.start, value.stop, value.step))
    if isinstance(value, (int, float, str, torch.dtype, np.generic)) or value is None:
        return str(value)[:60]
    return type(value).__name__


def _is_dense(tensor: Any) -> bool:
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)


def _shape(tensor: Any) -> tuple[int, ...] | None:
    return None if tensor.is_nested else tuple(tensor.shape)


def _memory(tensor: Any) -> Any:
    return tensor.untyped_storage() if _is_dense(tensor) else tensor
