"""The calls of a step, kept so that they can be made again. It holds no tensor that those calls made."""

from __future__ import annotations

import re
import weakref
from collections import UserDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import torch

from tensorstep.targets.pytorch.generators import Generators
from tensorstep.targets.pytorch.guard.surroundings import Buffers, Switches
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.storage import version_of
from tensorstep.targets.script.frames import Position

Tensor = torch.Tensor
_MOST_ENTRIES = 20_000
_DEEPEST = 6
_HOLDS_TENSORS = re.compile(r"Cache|Layer$|Batch|Data$|Storage$")


@dataclass(eq=False, slots=True)
class Entry:
    """One call: of a model, a compiled function, `backward`, or a function of PyTorch's between those."""

    function: Callable[..., Any]
    arguments: Any
    """The positional and the named ones, as `Tape.capture` leaves them."""
    path: tuple[Position, ...]
    switches: Switches
    generators: Generators | None = None
    module: Any = None
    is_model: bool = False
    training: bool = False
    buffers: Buffers | None = None
    own_generator: tuple[Any, Any] | None = None
    """One that was passed as an argument, and its state."""
    sources: list[Entry] = field(default_factory=list)
    """The entries that made its arguments."""
    given: list[Given] = field(default_factory=list)


class Made(NamedTuple):
    """Stands for a tensor that an entry returned."""

    entry: Entry
    slot: int


class Given(NamedTuple):
    """A tensor that came from outside the tape, such as a batch."""

    tensor: Any
    version: int

    @property
    def overwritten(self) -> bool:
        return version_of(self.tensor) != self.version


class _Object(NamedTuple):
    kind: type
    attributes: Any


class _Container(NamedTuple):
    kind: type
    items: Any


class Tape:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.overflowed = False
        self.replayed: dict[Entry, list[Any]] = {}
        """What each entry returned in a replay, if there has been one."""
        self._made: dict[int, tuple[weakref.ref[Any], Made]] = {}

    def add(self, function: Callable[..., Any], args: Any, kwargs: Any, path: tuple[Position, ...]) -> Entry:
        if len(self.entries) >= _MOST_ENTRIES:
            self.clear()
            self.overflowed = True
        entry = Entry(function, None, path, Switches.now())
        entry.arguments = (
            [self.capture(each, entry) for each in args],
            {name: self.capture(each, entry) for name, each in kwargs.items()},
        )
        self.entries.append(entry)
        return entry

    def note_results(self, entry: Entry, result: Any) -> None:
        for slot, tensor in enumerate((result,) if isinstance(result, Tensor) else tensors_in(result)):
            # PyTorch refuses to swap a parameter that has a weak reference.
            if not isinstance(tensor, torch.nn.Parameter):
                self._made[id(tensor)] = weakref.ref(tensor), Made(entry, slot)

    def maker_of(self, tensor: Any) -> Made | None:
        found = self._made.get(id(tensor))
        return found[1] if found is not None and found[0]() is tensor else None

    def value_of(self, made: Made) -> Any:
        """The replay's tensor, or else the script's own if it still holds it."""
        if results := self.replayed.get(made.entry, [])[made.slot :]:
            return results[0]
        return next((tensor() for tensor, maker in self._made.values() if maker == made), None)

    @property
    def is_differentiable(self) -> bool:
        """Whether a later `backward` may go through something that it has made."""
        return any((tensor := made()) is not None and tensor.requires_grad for made, _ in self._made.values())

    def disown(self, tensor: Any) -> None:
        """From now on it counts as coming from outside, with the values that it has then."""
        self._made.pop(id(tensor), None)

    def aliases_outside(self, tensor: Any) -> bool:
        """Whether writing to a tensor that the tape made would write to one that it was given."""
        memory = _memory(tensor)
        return any(_memory(each.tensor) == memory for entry in self.entries for each in entry.given)

    def clear(self, keep: Callable[[Entry], bool] | None = None) -> None:
        """A tensor whose whole history passes `keep` can still be made again in the next step."""
        kept = {}
        if keep is not None:
            sound: set[Entry] = set()
            for entry in self.entries:
                if all(each in sound for each in entry.sources) and keep(entry):
                    sound.add(entry)
            kept = {
                key: found
                for key, found in self._made.items()
                if found[1].entry in sound and found[0]() is not None
            }
        self.entries, self._made, self.overflowed, self.replayed = [], kept, False, {}

    def capture(self, value: Any, entry: Entry, depth: int = _DEEPEST) -> Any:
        """Containers are copied, since the script may change them later."""
        if isinstance(value, Tensor):
            if (made := self.maker_of(value)) is not None:
                entry.sources.append(made.entry)
                return made
            entry.given.append(given := Given(value, version_of(value)))
            return given
        kind: Any = type(value)
        if not depth or not (shape := _shape_of(kind)):
            return value
        if shape == "sequence":
            return _Container(kind, [self.capture(each, entry, depth - 1) for each in value])
        items = dict.items(value) if shape == "mapping" else vars(value).items()
        captured = {key: self.capture(each, entry, depth - 1) for key, each in items}
        return _Container(kind, captured) if shape == "mapping" else _Object(kind, captured)


def rebuild(captured: Any, tensor_for: Callable[[Any], Any]) -> Any:
    """What `capture` was given, with `tensor_for` each `Made` and `Given`."""
    kind = type(captured)
    if kind is Made or kind is Given:
        return tensor_for(captured)
    if kind is _Object:
        made = object.__new__(captured.kind)
        vars(made).update((name, rebuild(each, tensor_for)) for name, each in captured.attributes.items())
        return made
    if kind is not _Container:
        return captured
    if isinstance(captured.items, dict):
        items = {key: rebuild(each, tensor_for) for key, each in captured.items.items()}
        return (
            captured.kind(**items) if hasattr(captured.kind, "__dataclass_fields__") else captured.kind(items)
        )
    parts = [rebuild(each, tensor_for) for each in captured.items]
    return captured.kind(*parts) if hasattr(captured.kind, "_fields") else captured.kind(parts)


def with_sources(entries: list[Entry]) -> Iterator[Entry]:
    """In the order in which they ran, those that were kept from the step before included."""
    seen: set[Entry] = set()
    for last in entries:
        pending = [last]
        while pending:
            if missing := [each for each in pending[-1].sources if each not in seen]:
                pending.append(missing[0])
            elif (entry := pending.pop()) not in seen:
                seen.add(entry)
                yield entry


@cache
def _shape_of(kind: type) -> str:
    if kind in (list, tuple) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return "sequence"
    if issubclass(kind, dict):
        return (
            "mapping"
            if kind.__name__ in ("dict", "OrderedDict") or hasattr(kind, "__dataclass_fields__")
            else ""
        )
    holds = (
        issubclass(kind, UserDict)
        or hasattr(kind, "__dataclass_fields__")
        or _HOLDS_TENSORS.search(kind.__name__)
    )
    is_plain = (
        kind.__dictoffset__ and kind.__new__ is object.__new__ and not issubclass(kind, torch.nn.Module)
    )
    return "object" if holds and is_plain and "Config" not in kind.__name__ else ""


def _memory(tensor: Any) -> object:
    try:
        return tensor.untyped_storage()._cdata
    except RuntimeError:  # sparse tensors and wrappers
        return id(tensor)
