"""Route each hooked call to the tracer or to the guard, and change from one to the other between steps."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

from tensorstep.agent.target import Pace
from tensorstep.targets.pytorch.guard.guard import Guard
from tensorstep.targets.pytorch.modes import Modes
from tensorstep.targets.pytorch.steps import Steps, is_building
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.pytorch.tracers import Tracers
from tensorstep.targets.pytorch.weights import has_parameters, is_parametrization
from tensorstep.targets.script.patches import Patches

Handler = Callable[..., Any]
_OTHER_THREAD = "The guard follows one thread, so what a second thread ran on a model went unchecked."


class PaceSwitch:
    """The guard takes over at the first model or batch. The set-up is traced, since a NaN may be born in its data."""

    def __init__(
        self, guard: Guard, steps: Steps, tracers: Tracers, modes: Modes, patches: Sequence[Patches]
    ) -> None:
        self._guard, self._steps, self._tracers, self._modes, self._patches = (
            guard,
            steps,
            tracers,
            modes,
            patches,
        )
        self._setting_up = True
        self._owner = threading.current_thread()
        steps.after_step = self._choose
        tracers.aside = guard.stepped_aside
        guard.tracing, guard.eagerly, guard.lift_patches = self._tracing, self._eagerly, self._lift_patches

    def hook(
        self,
        handler: Handler | None,
        guarded: Handler | None,
        switch_mode: Callable[[], None],
        begins: Callable[[Any], bool] | None = None,
    ) -> Handler:
        """`begins` tells from a call's first argument whether it ends the set-up."""
        guard, steps, modes = self._guard, self._steps, self._modes

        def hooked(original: Handler, /, *args: Any, **kwargs: Any) -> Any:
            if guard.inside:
                return original(*args, **kwargs)
            if self._setting_up and begins is not None and steps.active and begins(args[0]):
                self._end_setup()
            switch_mode()
            try:
                if guard.on:
                    if guarded is not None and self._owns_guard(guarded):
                        return guarded(original, *args, **kwargs)
                elif handler is not None and steps.active and (thread := modes.thread()) is not None:
                    return handler(thread, partial(original, *args, **kwargs), *args, *kwargs.values())
                return original(*args, **kwargs)
            finally:
                switch_mode()

        self._switch_mode = switch_mode
        return hooked

    def unless_inside(self, hooked: Handler, original: Handler) -> Handler:
        guard = self._guard

        def call(*args: Any, **kwargs: Any) -> Any:
            return original(*args, **kwargs) if guard.inside else hooked(original, *args, **kwargs)

        return call

    def begins_with(self, module: Any) -> bool:
        return has_parameters(module) and not (is_parametrization(module) or is_building(sys._getframe()))

    def around_compiled(self, function: Handler) -> Handler:
        """Compiled code is one call on the tape, like a model's."""
        hooked = self.hook(None, self._guard.compiled, self._switch_mode, begins=lambda _: True)
        guard = self._guard

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs) if guard.inside else hooked(_call, function, args, kwargs)

        return call

    def _end_setup(self) -> None:
        thread = self._modes.thread()
        if thread is not None and thread.context is self._steps.root:
            with self._steps.untraced():
                self._steps.ops.batcher.flush()
                self._choose()

    def _choose(self) -> None:
        self._setting_up, guard = False, self._guard
        pace = guard.wanted_pace if self._steps.active else Pace.TRACED
        if pace is not guard.pace:
            self._owner = threading.current_thread()
            guard.switch(pace)
        if self._steps.active and self._tracers.full_speed != guard.on:
            self._tracers.set_full_speed(guard.on)

    def _owns_guard(self, guarded: Handler) -> bool:
        thread = threading.current_thread()
        if thread is not self._owner and not self._owner.is_alive():
            self._owner = thread
        if thread is not self._owner and guarded == self._guard.module:
            self._steps.unwatched(_OTHER_THREAD)
        return thread is self._owner

    @contextmanager
    def _tracing(self) -> Iterator[ThreadState | None]:
        """For a replay, while the guard is off."""
        with self._eagerly():
            self._switch_mode()
            yield self._modes.thread()

    @contextmanager
    def _eagerly(self) -> Iterator[None]:
        self._tracers.set_full_speed(False, lasting=False)
        try:
            yield
        finally:
            self._tracers.set_full_speed(True)

    def _lift_patches(self, lifted: bool) -> bool:
        """Dynamo would trace into them, and compile something else than it does plainly. False if there is no need."""
        for patches in self._patches if self._tracers.compiles else ():
            (patches.lift if lifted else patches.reapply)()
        return self._tracers.compiles


def _call(function: Handler, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)
