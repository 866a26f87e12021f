"""Tape what a script computes between its calls of models, such as the loss."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tensorstep.targets.pytorch.generators import Generators
from tensorstep.targets.pytorch.guard.tape import Entry, Tape
from tensorstep.targets.script.frames import positions

Tensor = torch.Tensor
_VIEWS = ("T", "mT", "H", "mH", "real", "imag", "data")
_RANDOM = re.compile(
    r"rand|normal_?$|dropout|bernoulli|multinomial|uniform|poisson|exponential|gumbel|rrelu|cauchy|geometric"
    r"|attention|gamma$|dirichlet|binomial|fractional"
)
_WRITES = re.compile(r"[^_]_$|^__(setitem|i(add|sub|mul|truediv|div|floordiv|mod|pow|and|or|xor|matmul))__$")
_LARGEST_COPY = 1 << 18
_stack_size, _stack_at = torch._C._len_torch_function_stack, torch._C._get_function_stack_at
_push, _pop = torch._C._push_on_torch_function_stack, torch._C._pop_torch_function_stack


class _Kind(Enum):
    SKIPPED = auto()
    PURE = auto()
    RANDOM = auto()
    WRITES = auto()


class TapingMode(TorchFunctionMode):
    """It is active only outside models, so that they run, and compile, as they would without a debugger."""

    def __init__(self, tape: Tape, on_error: Callable[[Exception], None]) -> None:
        super().__init__()
        self._tape, self._on_error = tape, on_error
        self.active = False
        self._kinds: dict[Any, _Kind] = {}

    def enter(self) -> None:
        """It goes under the script's own modes, which expect to find themselves on top."""
        above = []
        while (size := _stack_size()) and type(_stack_at(size - 1)).__name__ != "DeviceContext":
            above.append(_pop())
        for each in (self, *reversed(above)):
            _push(each)

    def leave(self) -> bool:
        """False if it was not there, as inside a call that it is passing on."""
        size = _stack_size()
        if size and _stack_at(size - 1) is self:
            _pop()
            return True
        stack = [_pop() for _ in range(size)]
        for each in reversed(stack):
            if each is not self:
                _push(each)
        return self in stack

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kind = self._kinds.get(function) or self._kinds.setdefault(function, _kind_of(function))
        if kind is _Kind.SKIPPED or not self.active or torch._C._are_functorch_transforms_active():
            return function(*args, **kwargs) if kwargs else function(*args)
        kwargs = kwargs or {}
        if kind is _Kind.PURE and not (kwargs and (kwargs.get("inplace") or kwargs.get("out") is not None)):
            try:
                result = function(*args, **kwargs)
            except Exception:
                self._record(function, args, kwargs, kind)
                raise
            if not isinstance(result, (Tensor, tuple, list)):
                return result
            entry = self._record(function, args, kwargs, kind)
        else:
            entry = self._record(function, args, kwargs, kind if kind is not _Kind.PURE else _Kind.WRITES)
            result = function(*args, **kwargs)
        if entry is not None:
            self._tape.note_results(entry, result)
        return result

    def _record(self, function: Any, args: Any, kwargs: dict[str, Any], kind: _Kind) -> Entry | None:
        try:
            name = "" if kind is _Kind.PURE else function.__name__
            writes = kind is _Kind.WRITES or _WRITES.search(name) or kwargs.get("inplace")
            if writes and (args := self._before_write(args, kwargs)) is None:
                return None
            entry = self._tape.add(function, args, kwargs, positions(sys._getframe(2), None))
            if kind is _Kind.RANDOM:
                entry.generators = Generators.now()
                if (own := kwargs.get("generator")) is not None:
                    entry.own_generator = own, own.get_state()
            return entry
        except Exception as error:
            self._on_error(error)
            return None

    def _before_write(self, args: Any, kwargs: dict[str, Any]) -> Any:
        """The arguments to tape, or None. A replay must never write to a weight, or to anything that outlives the step."""
        tape, target = self._tape, kwargs.get("out", args[0] if args else None)
        if not isinstance(target, Tensor):
            return None
        if tape.maker_of(target) is not None and not tape.aliases_outside(target):
            return args
        tape.disown(target)
        is_small = (
            type(target) is Tensor and target.layout is torch.strided and target.numel() <= _LARGEST_COPY
        )
        if "out" in kwargs or not is_small or target.requires_grad or target._base is not None:
            return None
        # The result then stands for the copy, so the replay works on that.
        return (target.clone(), *args[1:])


def _kind_of(function: Any) -> _Kind:
    name = getattr(function, "__name__", "")
    if name == "__get__":
        return _Kind.PURE if getattr(function.__self__, "__name__", "") in _VIEWS else _Kind.SKIPPED
    # `backward` and `grad` are taped by their hooks, and a collective cannot be repeated by one rank alone.
    origin = f"{getattr(function, '__module__', '')} {getattr(function, 'namespace', '')}"
    if name in (
        "__set__",
        "backward",
        "grad",
        "size",
        "tolist",
        "__deepcopy__",
        "__reduce_ex__",
    ) or re.search(r"distributed|c10d|profiler", origin):
        return _Kind.SKIPPED
    if _RANDOM.search(name):
        return _Kind.RANDOM
    return _Kind.WRITES if _WRITES.search(name) and name != "requires_grad_" else _Kind.PURE
