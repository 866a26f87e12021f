"""Replace attributes of classes and modules, and put them back."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple


class _Patch(NamedTuple):
    owner: Any
    name: str
    original: Any
    replacement: Any
    inherited: bool


class Patches:
    def __init__(self) -> None:
        self._patches: list[_Patch] = []
        self._lifts = 0

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` is called in its place, with the original before the arguments."""
        original = inspect.getattr_static(owner, name)
        is_class_method = isinstance(original, classmethod)
        function = original.__func__ if is_class_method else original

        @functools.wraps(function)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(function, *args, **kwargs)

        self.set(owner, name, classmethod(patched) if is_class_method else patched)

    def replace(self, owner: Any, name: str, make: Callable[[Any], Any]) -> None:
        """For a function that is called so often that `wrap`'s extra call counts. `make` is given the original."""
        original = inspect.getattr_static(owner, name)
        self.set(owner, name, functools.wraps(original)(make(original)))

    def set(self, owner: Any, name: str, replacement: Any) -> None:
        self._add(
            _Patch(owner, name, inspect.getattr_static(owner, name), replacement, name not in vars(owner))
        )

    def lift(self) -> None:
        """One that a library has since wrapped in turn stays, so every wrapper must be able to do nothing."""
        self._lifts += 1
        for owner, name, original, replacement, inherited in reversed(self._patches):
            if vars(owner).get(name) is replacement:
                if inherited:
                    delattr(owner, name)
                else:
                    setattr(owner, name, original)

    def reapply(self) -> None:
        """Once each `lift` has had one."""
        self._lifts -= 1
        for owner, name, original, replacement, inherited in () if self._lifts else self._patches:
            # The guard does this at every step, and `getattr_static` is slow.
            if (inspect.getattr_static(owner, name) if inherited else vars(owner).get(name)) is original:
                setattr(owner, name, replacement)

    def remove(self) -> None:
        self.lift()
        self._patches.clear()

    def _add(self, patch: _Patch) -> None:
        self._patches.append(patch)
        if not self._lifts:
            setattr(patch.owner, patch.name, patch.replacement)
