"""Custom autograd functions whose kernels write through raw pointers, as Triton's do. No op shows what they write."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from tensorstep.targets.pytorch.interceptor import Interceptor
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.producers import memory_of
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.script.frames import caller


class CustomFunctions:
    """Shows a function as an op of its own where it returns memory that no op has filled, or an input's memory."""

    def __init__(self, steps: Steps, interceptor: Interceptor) -> None:
        self._steps, self._interceptor = steps, interceptor

    def apply(self, thread: ThreadState, call: Callable[[], Any], function: Any, *arguments: Any) -> Any:
        """`function` is the class going forward, and autograd's node going backward."""
        unwritten: weakref.WeakSet[Any] = weakref.WeakSet()
        outer, thread.unwritten = thread.unwritten, unwritten
        try:
            result = call()
        finally:
            thread.unwritten = outer
        with self._steps.untraced():
            inputs = list(tensors_in(arguments))
            name = f"custom.{(function if isinstance(function, type) else type(function)).__name__}"
            given, awaited = set(map(memory_of, inputs)), self._steps.ops.producers.awaited
            outputs = [
                each
                for each in tensors_in(result)
                if each.is_floating_point() and stored(each) is each and memory_of(each) not in awaited
            ]
            if filled := [each for each in outputs if each.untyped_storage() in unwritten]:
                self._interceptor.report(thread, name, inputs, filled, caller())
            for each in outputs:
                if memory_of(each) in given:
                    self._interceptor.report(thread, name, [each], [each], caller())
        return result
