"""What an operator reads and writes, worked out once from its schema."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.script.frames import Position
from tensorstep.watch.op_names import BATCH_NORMS, IGNORES_SELF, UNINITIALISED, names, plain_name

Tensor = torch.Tensor
MOST_ENDS = 16
"""How many tensors of a batch, an output or a loss get a node."""

_IGNORED = names("recordstream detach")
_BLANK = UNINITIALISED | {"set"}
_NEEDS_OVERWRITTEN_INPUT = names(
    "div sqrt rsqrt log log2 log10 log1p exp exp2 pow reciprocal acos asin atanh acosh fmod remainder"
)
_STAYS_FINITE = names(
    """clone relu tanh sigmoid neg abs cat stack embedding indexselect gather bernoulli zero zeros ones zeroslike
    oneslike maxpool2dwithindices thresholdbackward"""
)
# After their results, these return memory for a later op. It is padded with Inf, or left as it was found.
_RESULTS = {
    "ctcloss": 1, "logsigmoidforward": 1, "cudnnrnn": 3, "miopenrnn": 3, "mkldnnrnnlayer": 3, "lstmmps": 3,
    "thnnfusedlstmcell": 2, "thnnfusedgrucell": 1, "fsdp.allgathercopyin.default": 1,
}  # fmt: skip
_FUSED_ATTENTION = re.compile(
    r"(scaleddotproduct|flash|efficient|cudnn|flex).*(attention|attn)(?!.*(backward|math))"
)
_WORKSPACES = names("logsumexp softmax_lse log_alpha reserve workspace weight_buf buffer")
_LONGEST_SETTING = 80


@dataclass(slots=True)
class Call:
    """One op as the graph shows it. An op over lists of tensors makes one per position."""

    tensors: list[Any]
    """The inputs that have a port."""
    inputs: list[Any]
    """The same, with None for one that is not read, and then the numbers that it computes with."""
    written: list[Any]


class Operator:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.run = function._op if type(function) is torch._ops.OpOverload else function
        """The same as `function`, without a Python call on the way."""
        self.name = str(function)
        namespace, _, rest = self.name.partition(".")
        self.label = (rest.partition(".")[0] or namespace).lstrip("_")
        self.plain = plain = plain_name(self.name)
        schema = getattr(function, "_schema", None)
        self._arguments = arguments = list(getattr(schema, "arguments", ()))
        self.collective = "c10d" in namespace and "wait" not in rest
        self.results = 1 if _FUSED_ATTENTION.search(plain) else _RESULTS.get(plain)
        """How many of its outputs are results, if not all."""
        self.packs = self.label == "quantize_4bit"
        """Its first result is bytes, whatever its dtype says."""
        self.copies = plain in ("cast", "copy")
        self.joins = plain in ("stack", "cat")
        self.reads_number = plain == "localscalardense"
        self.is_random = torch.Tag.nondeterministic_seeded in getattr(function, "tags", ())
        self.edits = self.label in ("add_", "sub_", "mul_", "div_", "pow_", "log1p_", "log_", "sqrt_", "neg_")
        """It is arithmetic in place."""
        self.is_batch_norm = plain in BATCH_NORMS
        self.ignored = namespace in ("profiler", "prim") or plain in _IGNORED or "wrap_tensor" in rest
        self.blank = plain in _BLANK or self.collective
        """Its results are not there yet when it returns."""
        self.over_lists = self.label.startswith(("foreach_", "amp_foreach_", "fused_ada", "fused_sgd"))
        self.view = plain == "unsafeview" or (
            getattr(function, "is_view", False)
            and plain not in ("liftfresh", "sparsecootensorwithdimsandtensors")
            # Those that are made of other ops, such as `reshape`, may copy.
            and not function.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
        )
        self.stays_finite = plain in _STAYS_FINITE
        """Its results are finite if its inputs are."""
        self._operands: list[tuple[int, str, bool, bool, bool]] = []
        for position, argument in enumerate(arguments):
            if any(kind in str(argument.type) for kind in ("Tensor", "number")):
                writes = argument.alias_info is not None and argument.alias_info.is_write
                ignores = (
                    position == 0
                    and plain in IGNORES_SELF
                    and (writes or "like" in plain or plain[:3] in ("new", "lif"))
                )
                reads = not (ignores or plain in _BLANK or (writes and argument.kwarg_only))
                reads &= not ("backward" in plain and argument.name in _WORKSPACES)
                # `lift_fresh` and `out=` are handed a tensor that is their own result.
                has_port = reads or argument.name in _WORKSPACES or (position == 0 and plain != "liftfresh")
                self._operands.append((position, argument.name, has_port, reads, writes))
        self._reads_first_only = [(each[0], *each[2:]) for each in self._operands] == [(0, True, True, False)]
        self.mutates = any(writes for *_, writes in self._operands)
        self.needs_overwritten_input = (
            self.mutates and plain in _NEEDS_OVERWRITTEN_INPUT and self._operands[0][-1]
        )
        """If it makes a NaN, the reason is in the values that it overwrites."""
        written = [position for position, *_, writes in self._operands if writes]
        returned = {str(each.type) for each in getattr(schema, "returns", ())}
        self.can_wait = (
            namespace == "aten"
            and (written == [0] or (not written and bool(returned)))
            and returned <= {"Tensor", "List[Tensor]"}
            and not (self.ignored or self.results)
        )
        """All that it writes is its results, or else its first argument, so they can be checked without its `calls`."""

    def calls(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Call]:
        if self._reads_first_only and args and isinstance(args[0], Tensor):  # as every view does
            return [Call([args[0]], [args[0]], [])]
        if not self._arguments:
            tensors = list(tensors_in(args))
            return [Call(tensors, tensors[:], [])]
        if self.over_lists:
            return [self._call(args, kwargs, index) for index in range(len(args[0]))]
        return [self._call(args, kwargs, None)]

    def is_safe(self, call: Call) -> bool:
        """Whether finite inputs give finite results, so that there is no need to read them."""
        if self.plain == "mul":  # by a number of at most 1, as in every decay
            return (
                isinstance(factor := call.inputs[-1], (int, float))
                and abs(factor) <= 1
                and len(call.tensors) == 1
            )
        return self.stays_finite

    def updated_statistics(self, args: tuple[Any, ...]) -> list[Any]:
        """A batch norm in training writes its running mean and variance, though its schema may not say so."""
        given = {each.name: value for each, value in zip(self._arguments, args)}
        if not given.get("training", "withupdate" in self.plain):
            return []
        return [each for name in ("running_mean", "running_var") if (each := given.get(name)) is not None]

    def settings(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, str]:
        given = {**{each.name: value for each, value in zip(self._arguments, args)}, **kwargs}
        return {
            name: str(value)[:_LONGEST_SETTING].removeprefix("torch.")
            for name, value in given.items()
            if value is not None
            and not isinstance(value, torch.ScriptObject)
            and next(tensors_in(value), None) is None
        }

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], index: int | None) -> Call:
        tensors, inputs, written, numbers = [], [], [], []
        for position, name, has_port, reads, writes in self._operands:
            value = args[position] if position < len(args) else kwargs.get(name)
            if type(value) is not Tensor and isinstance(value, (list, tuple)):
                values = value if index is None else value[index : index + 1]
            else:
                values = (value,)
                writes = writes and index is None
            for each in values:
                if isinstance(each, Tensor):
                    if has_port:
                        tensors.append(each)
                        inputs.append(each if reads else None)
                    if writes:
                        written.append(each)
                elif isinstance(each, (int, float)):
                    numbers.append(each)
        return Call(tensors, inputs + numbers, written)


@dataclass(slots=True)
class Invocation:
    operator: Operator
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    frame: FrameType | None
    thread: ThreadState
    path: tuple[Position, ...] | None = None
    """Only for one that is reported late, having been found finite. It stands for the `frame`, which has moved on."""
    autograd_node: Any = None
    """The one that ran it then."""


def tensors_in(value: Any, depth: int = 4) -> Iterator[Any]:
    """Those of a result or a batch: in lists, tuples, mappings and data classes."""
    if isinstance(value, Tensor):
        yield value
    elif depth:
        if isinstance(getattr(value, "data", None), dict):  # a UserDict, as tokenizers return
            value = value.data
        elif not isinstance(value, dict) and hasattr(value, "__dataclass_fields__"):
            value = [getattr(value, name, None) for name in value.__dataclass_fields__]
        if isinstance(value, (list, tuple, dict)):
            for each in value.values() if isinstance(value, dict) else value:
                yield from tensors_in(each, depth - 1)
