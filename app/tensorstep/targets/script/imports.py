"""Wait for the script to import a framework. This loads before the framework does, so it imports no library."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any


def after_import(name: str, then: Callable[[], None]) -> Callable[[], None]:
    """Call `then` once the script has imported the module, since what it sets up before that must count.

    Returns a function that cancels this.
    """

    class Finder:
        def find_spec(self, wanted: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
            if wanted != name or self not in sys.meta_path:
                return None
            # Scripts also ask for the spec only to learn whether the module is there.
            sys.meta_path.remove(self)
            spec: Any = importlib.util.find_spec(name)
            sys.meta_path.insert(0, self)
            if spec is None or spec.origin is None:  # it is missing, or only a folder of that name
                return None
            load = spec.loader.exec_module

            def load_then_call(module: types.ModuleType) -> None:
                del spec.loader.exec_module
                load(module)
                sys.meta_path.remove(self)
                then()

            spec.loader.exec_module = load_then_call
            return spec

    def cancel() -> None:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)

    finder = Finder()
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, finder)
    return cancel
