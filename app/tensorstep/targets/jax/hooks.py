"""Hear of everything that JAX runs. All of it passes through two private functions, and compiled executables."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax._src import api, core, pjit, source_info_util, stages
from jax._src.ad_checkpoint import name_p

from tensorstep.agent.target import Pace
from tensorstep.targets.jax.calls import faults_among
from tensorstep.targets.jax.equations import (
    MARK,
    NESTING,
    EagerJaxpr,
    Equation,
    Variable,
    frames_of,
    is_float,
    is_jax,
)
from tensorstep.targets.jax.nodes import dotted
from tensorstep.targets.jax.watcher import Watcher
from tensorstep.targets.script.frames import positions
from tensorstep.targets.script.patches import Patches
from tensorstep.targets.script.recent import Recent
from tensorstep.targets.script.reporter import Path, Reporter

Function = Callable[..., Any]
_EXECUTABLE = 5
"""Where `_run_python_pjit` returns it. Without it, JAX sends the next call through Python again."""
_OTHER_THREAD = "JAX is watched on one thread, so what a second thread trained went unchecked."
_REFERENCES = (
    "What is written into a jax.new_ref is not checked, and a call that takes one cannot be replayed."
)


class _Tape:
    """The ops that run eagerly under one `grad`, as a jaxpr."""

    def __init__(self) -> None:
        self.jaxpr, self.arguments = EagerJaxpr([], [], []), list[Any]()
        self._variables: dict[int, tuple[Variable, Any]] = {}

    def variable(self, array: Any) -> Variable:
        if id(array) not in self._variables or not isinstance(array, jax.Array):
            self._variables[id(array)] = (made := Variable(jax.typeof(array))), array
            self.jaxpr.invars.append(made)
            self.arguments.append(array)
        return self._variables[id(array)][0]

    def add(
        self, primitive: Any, params: dict[str, Any], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        info, read = source_info_util.current(), [*map(self.variable, inputs)]
        self._variables.update((id(each), (Variable(jax.typeof(each)), each)) for each in outputs)
        is_nested = primitive.name in NESTING
        made = [self._variables[id(each)][0] for each in outputs]
        results = None if is_nested else outputs
        self.jaxpr.eqns.append(
            Equation(primitive, params, read, made, info.name_stack, frames_of(info.traceback), results)
        )

    def mark(self, array: Any, name: str) -> None:
        stack = source_info_util.NameStack()
        variable = self.variable(array)
        self.jaxpr.eqns.append(
            Equation(
                name_p,
                {"name": name},
                [variable],
                [Variable(variable.aval)],
                stack,
                frames_of(source_info_util.current().traceback),
            )
        )


class Hooks:
    def __init__(
        self,
        reporter: Reporter,
        watcher: Watcher,
        is_watched: Callable[[], bool],
        take_over: Callable[[], bool],
    ) -> None:
        self._reporter, self._watcher, self._is_watched, self._take_over = (
            reporter,
            watcher,
            is_watched,
            take_over,
        )
        self._local, self._thread = threading.local(), threading.current_thread()
        self._tape: _Tape | None = None
        self._graphs_known: set[Any] = set()
        self._traced = Recent(256)
        """By the id of what was lowered or compiled ahead of time, itself and its trace."""
        self.forbids_training = False
        self._patches = patches = Patches()
        patches.wrap(pjit, "_infer_params", self._without_donation)
        patches.wrap(pjit, "_run_python_pjit", self._jitted)
        patches.wrap(core.EvalTrace, "process_primitive", self._primitive)
        patches.wrap(stages.Traced, "lower", self._staged)
        patches.wrap(stages.Lowered, "compile", self._staged)
        patches.wrap(stages.Compiled, "__call__", self._ahead_of_time)
        for module in (api, jax):
            patches.wrap(module, "value_and_grad", self._value_and_grad)
        self.forget_shortcuts()

    def forget_shortcuts(self) -> None:
        """Functions that have run before would go straight to their executables."""
        pjit._cpp_pjit_cache_fun_only.clear()
        pjit._cpp_pjit_cache_explicit_attributes.clear()

    def remove(self) -> None:
        self._patches.remove()
        self._is_watched = self._take_over = lambda: False

    @contextlib.contextmanager
    def unheard(self) -> Iterator[None]:
        before, self._local.inside = getattr(self._local, "inside", False), True
        try:
            yield
        finally:
            self._local.inside = before

    def _hears(self) -> bool:
        if getattr(self._local, "inside", False) or not self._is_watched() or self._reporter.agent.is_paused:
            return False
        return threading.current_thread() is self._thread

    def _without_donation(self, original: Function, *args: Any) -> Any:
        """A replay needs the arguments that donating would have deleted."""
        found, arguments = original(*args)
        if any(donated := found.params["donated_invars"]) and self._hears() and core.trace_state_clean():
            found = found._replace(params={**found.params, "donated_invars": (False,) * len(donated)})
        return found, arguments

    def _jitted(self, original: Function, found: Any, arguments: Any, function: Any, *rest: Any) -> Any:
        if (
            getattr(function, "_apply_primitive", False)
            or not core.trace_state_clean()
            or not self._is_watched()
        ):
            return original(found, arguments, function, *rest)
        hears = self._hears()
        with self.unheard():
            result = list(original(found, arguments, function, *rest))
            result[_EXECUTABLE] = None
            if hears:
                code = getattr(function, "__code__", None)
                is_own = (
                    code is not None and is_jax(code.co_filename) and not hasattr(function, "__wrapped__")
                )
                is_own &= not any(
                    each.primitive.name == "shard_map" for each in found.params["jaxpr"].eqns[:8]
                )
                self._ran(
                    pjit.jit_p,
                    found.params,
                    result[3],
                    result[1],
                    found.params["name"] if is_own else "",
                    found.arg_names or (),
                )
        return tuple(result)

    def _primitive(self, original: Function, trace: Any, primitive: Any, arguments: Any, params: Any) -> Any:
        if not self._hears():
            return original(trace, primitive, arguments, params)
        with self.unheard():
            result = original(trace, primitive, arguments, params)
            self._ran(primitive, params, arguments, result if primitive.multiple_results else [result])
        return result

    def _staged(self, original: Function, stage: Any, *args: Any, **kwargs: Any) -> Any:
        made = original(stage, *args, **kwargs)
        traced = stage if isinstance(stage, stages.Traced) else (self._traced[id(stage)] or (None, None))[1]
        self._traced.put(id(made), (made, traced))
        return made

    def _ahead_of_time(self, original: Function, compiled: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(compiled, *args, **kwargs)
        if self._hears():
            with self.unheard():
                if (traced := (self._traced[id(compiled)] or (None, None))[1]) is None:
                    self._reporter.agent.unwatched("A function that was compiled elsewhere went unchecked.")
                else:
                    arguments = [*traced._consts, *jax.tree.leaves((args, kwargs))]
                    self._ran(pjit.jit_p, traced._params, arguments, jax.tree.leaves(result))
        return result

    def _ran(
        self,
        primitive: Any,
        params: Any,
        inputs: Any,
        outputs: Any,
        name: str = "",
        names: Sequence[str] = (),
    ) -> None:
        """`name` is that of a function of JAX's own."""
        with self._reporter.never_raising():
            if any(isinstance(each, jax.Ref) for each in (*inputs, *outputs)):
                self._reporter.agent.unwatched(_REFERENCES)
            elif self._tape is not None:
                self._tape.add(primitive, params, inputs, outputs)
            elif primitive is pjit.jit_p and not name:
                self._watcher.compiled(params["jaxpr"], inputs, outputs, names, params["name"], self._path())
            elif not name and primitive.name in NESTING:
                tape = self._taped(primitive, params, inputs, outputs)
                self._watcher.compiled(tape.jaxpr, tape.arguments, outputs, (), primitive.name, self._path())
            else:
                self._eager(primitive, params, inputs, outputs, name)

    def _eager(self, primitive: Any, params: Any, inputs: Any, outputs: Any, name: str) -> None:
        def as_jaxpr(shown: Sequence[Any]) -> EagerJaxpr:
            read, made = ([Variable(jax.typeof(each)) for each in arrays] for arrays in (inputs, outputs))
            equation = Equation(primitive, params, read, made, source_info_util.NameStack(), (), shown, name)
            return EagerJaxpr(read, [equation], made)

        self._watcher.eager(as_jaxpr, inputs, outputs, name or primitive.name, self._path())

    def _taped(self, primitive: Any, params: Any, inputs: Any, outputs: Any) -> _Tape:
        (tape := _Tape()).add(primitive, params, inputs, outputs)
        tape.jaxpr.outvars.extend(map(tape.variable, outputs))
        return tape

    def _path(self) -> Path:
        if self.forbids_training and self._reporter.learned:
            raise KeyboardInterrupt
        return tuple(each for each in positions(sys._getframe(1), None) if not is_jax(each[0]))

    def _value_and_grad(
        self,
        original: Function,
        function: Any,
        argnums: Any = 0,
        has_aux: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> Function:
        differentiate = original(function, argnums, has_aux, *args, **kwargs)
        self._watcher.expects_training = True
        made_at = next(
            (each for each in positions(sys._getframe(1), None) if "-packages" not in each[0]), ("", 0)
        )
        key = f"{hash(made_at[:2]):x}"

        @functools.wraps(differentiate)
        def marked(*args: Any, **kwargs: Any) -> Any:
            if (
                getattr(self._local, "differentiating", False)
                or self._reporter.agent.is_paused
                or not self._begin_training()
            ):
                return differentiate(*args, **kwargs)
            self._local.differentiating = True
            try:
                return self._differentiate(
                    lambda: differentiate(*args, **kwargs), args, argnums, has_aux, key
                )
            finally:
                self._local.differentiating = False

        return marked

    def _begin_training(self) -> bool:
        if threading.current_thread() is not self._thread:
            if self._reporter.trains and self._thread.is_alive():
                self._reporter.agent.unwatched(_OTHER_THREAD)
                return False
            self._thread = threading.current_thread()
        return self._take_over()

    def _differentiate(self, run: Callable[[], Any], args: Any, argnums: Any, has_aux: bool, key: str) -> Any:
        """Marks the weights, the loss and the gradients. Nothing reads a mark, so the compiler drops it."""
        several = not isinstance(argnums, int)
        if not all(-len(args) <= each < len(args) for each in (argnums if several else [argnums])):
            return run()
        tree = tuple(args[each] for each in argnums) if several else args[argnums]
        tape = self._tape = _Tape() if core.trace_state_clean() and self._hears() else None
        with self.unheard(), self._reporter.never_raising():
            weights = _named(tree, key)
            _mark(tape, "weight", weights)
        try:
            result = run()
        finally:
            self._tape = None
        with self.unheard(), self._reporter.never_raising():
            loss, gradients = result[0][0] if has_aux else result[0], _named(result[1], key)
            _mark(tape, "loss", {key: loss})
            _mark(tape, "gradient", gradients)
            if tape is not None:
                self._eager_gradient(tape, weights, loss, gradients, key)
        return result

    def _eager_gradient(
        self, tape: _Tape, weights: dict[str, Any], loss: Any, gradients: dict[str, Any], key: str
    ) -> None:
        watcher, outputs = self._watcher, [loss, *gradients.values()]
        if key in self._graphs_known and watcher.pace is not Pace.TRACED and not faults_among(outputs):
            watcher.begin_gradient(weights)
            watcher.sound_gradient(loss, key, gradients)
            return
        self._graphs_known.add(key)
        tape.jaxpr.outvars.extend(map(tape.variable, outputs))
        watcher.compiled(tape.jaxpr, tape.arguments, outputs, (), "grad", self._path())


def _named(tree: Any, key: str) -> dict[str, Any]:
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    names = [dotted(jax.tree_util.keystr(path)).removeprefix("params.") or "weight" for path, _ in leaves]
    return {f"{key} {name}": leaf for name, (_, leaf) in zip(names, leaves) if is_float(leaf)}


def _mark(tape: _Tape | None, kind: str, arrays: dict[str, Any]) -> None:
    for name, array in arrays.items():
        if tape is not None:
            tape.mark(array, f"{MARK}{kind} {name}")
        elif isinstance(array, core.Tracer):
            name_p.bind(array, name=f"{MARK}{kind} {name}")
