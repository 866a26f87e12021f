"""A Python script as a target."""

from __future__ import annotations

import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar

from tensorstep.agent.ending import Terminated
from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError, own_error_text
from tensorstep.graph.model import Graph, Node
from tensorstep.targets.script.cells import SOURCES
from tensorstep.targets.script.console import Console
from tensorstep.targets.script.exits import (
    exit_code_of,
    flush_open_files,
    print_as_python_would,
    traceback_text,
)
from tensorstep.targets.script.frames import add_framework_folders, add_own_packages
from tensorstep.targets.script.framework import Framework
from tensorstep.targets.script.imports import after_import
from tensorstep.targets.script.lines import Lines
from tensorstep.targets.script.notebook import Notebook
from tensorstep.targets.script.runner import Script
from tensorstep.targets.script.supported import FRAMEWORKS, HELPER_FOLDERS, Supported, likeliest
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Capability, Launch, TargetInfo, is_notebook
from tensorstep.wire.ranks import launcher_rank


class ScriptTarget(Target):
    """Runs the user's script on the main thread, as Python would, and lets each framework that it imports report.

    One framework is watched at a time. Where a script imports several, it is the one that trains.
    """

    hooked: ClassVar[ScriptTarget | None] = None
    """The one that watches this process. There can be no second."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        runner = Notebook if is_notebook(launch.target) else Script
        self._script = None if launch.in_process else runner(launch.target, launch.arguments)
        self.program.cells = SOURCES
        self._imports_awaited: list[Callable[[], None]] = []
        self.program.add_graph(Graph(launch.target if launch.command else os.path.basename(launch.target)))
        self._framework: Framework | None = None
        self._hooked: dict[str, Framework] = {}
        """By package. All but `_framework` only wait for their first gradient."""
        self._has_trained = False
        self.info = TargetInfo(device="Python", grows=True, runs_user_code=True)
        self._describe(likeliest())
        self._refusal: TensorstepError | None = None
        self._lines: Lines | None = None
        self._console: Console | None = None

    def run(self, agent: AgentApi) -> None:
        assert self._script is not None
        self.hook_frameworks(agent)
        process, failure = os.getpid(), None
        try:
            self._script.run()
        except BaseException as error:
            failure = error
        if os.getpid() != process:  # a child that the script forked ends as it would anywhere
            raise failure or SystemExit
        if self._lines is not None:
            self._lines.remove()
        self.exit_code = exit_code_of(failure)
        if self._refusal is not None:
            raise self._refusal
        if failure is not None and not isinstance(failure, SystemExit):
            print_as_python_would(failure)
        if agent.terminated:
            self._script = None  # Python can then finalise the script's objects before their libraries
            return
        if self.exit_code not in (None, 0) and failure is not None:
            flush_open_files()
            agent.fail(*self.describe_failure(failure))
        threading._shutdown()  # type: ignore[attr-defined]  # Python waits for the script's threads, which may train
        self.end_last_step()
        if not self.program.nodes:
            agent.unwatched(f"The script ran no {self.watched} op, so nothing was watched.")
        self._script.finish()

    def hook_frameworks(self, agent: AgentApi) -> None:
        """Each is hooked now if it has been imported, and otherwise as soon as it is."""
        ScriptTarget.hooked = self
        for package in FRAMEWORKS:
            self._imports_awaited.append(after_import(package, partial(self._attach, package, agent)))

    def follow_lines(self, agent: AgentApi, move: str | None) -> None:
        if self.launch.breakpoints is None:
            return
        if self._lines is None or self._console is None:
            self._lines, self._console = (
                Lines(agent, self._untraced),
                Console(self, agent, lambda: self._framework),
            )
            self.services[Capability.CONSOLE] = self._console.serve
        self._lines.set_breakpoints(self.launch.breakpoints)
        if move is not None:
            self._lines.step(move)
            self._console.forget()

    def _untraced(self) -> AbstractContextManager[None]:
        return self._framework.untraced() if self._framework else nullcontext()

    def end_cell(self) -> None:
        if self._framework is not None:
            self._framework.settle()

    def end_last_step(self) -> None:
        if self._framework is not None:
            self._framework.finish()

    def began_training(self) -> None:
        grouped = self._framework.rank() if self._framework else None
        rank, ranks = grouped or launcher_rank() or (None, 1)
        self.update_info(trains=True, rank=rank, ranks=ranks, in_process_group=grouped is not None)

    def interrupt(self) -> None:
        if self._framework is not None:
            self._framework.forbid_training()
        super().interrupt()

    def value(self, place: Place) -> Any:
        return self._framework and self._framework.value(place)

    def release(self) -> None:
        if ScriptTarget.hooked is self:
            ScriptTarget.hooked = None
        if self._lines is not None:
            self._lines.remove()
        for stop_waiting in self._imports_awaited:
            stop_waiting()
        for framework in reversed(self._hooked.values()):
            framework.release()

    def is_helper(self, file: str) -> bool:
        return any(folder in file.replace(os.sep, "/") for folder in HELPER_FOLDERS)

    def is_watching(self, framework: object) -> bool:
        return self._framework is framework

    def take_over(self, framework: Any, agent: AgentApi) -> bool:
        """This one is about to compute a gradient. False if another is training already."""
        if self._framework is not framework:
            package = next(name for name, each in self._hooked.items() if each is framework)
            if self._has_trained or ("torch" in self._hooked and self.info.trains):
                agent.unwatched(
                    f"The script trains with {FRAMEWORKS[package].name} too, and only {self.watched} is watched."
                )
                return False
            if "torch" in self._hooked:
                self._hooked.pop("torch").release()
            self._framework = framework
            self._describe(FRAMEWORKS[package])
            agent.change_framework()
        self._has_trained = True
        return True

    def _describe(self, supported: Supported) -> None:
        self.watched, self.adapter = supported.name, pkgutil.resolve_name(supported.adapter)()
        self.update_info(format=supported.name.lower(), capabilities=[*supported.capabilities])

    def _attach(self, package: str, agent: AgentApi) -> None:
        if agent.detached:
            return
        add_own_packages(self.launch.packages)
        add_framework_folders(sys.modules[package].__path__)
        supported = FRAMEWORKS[package]
        # PyTorch's hooks cannot stand by, and a script that has it beside another may well train with it.
        is_chosen = self._framework is None or (package == "torch" and not self._has_trained)
        if package == "torch" and not is_chosen:
            agent.notice(f"The script also imports {supported.name}. Only {self.watched} is watched.")
            return
        try:
            supported.refuse(sys.modules[package].__version__)
            if is_chosen:
                self._describe(supported)
                self.update_info(device=supported.name)
                agent.change_framework()
            self._hooked[package] = pkgutil.resolve_name(supported.framework)(self, agent)
            if is_chosen:
                self._framework = self._hooked[package]
        except TensorstepError as error:
            if not is_chosen:
                agent.notice(f"{error} What the script does with it is not watched.")
                return
            if self._script is None:  # the user started this process, and it is theirs to run
                agent.unwatched(str(error))
                return
            self._refusal = error
            raise Terminated from None
        except Exception as error:
            agent.unwatched(f"{supported.name} could not be watched: {own_error_text(error)}.", error)

    def describe_failure(self, error: BaseException) -> tuple[Node | None, str, Sequence[Any], str]:
        """The node that failed, a message, the node's inputs and a traceback."""
        if isinstance(error, SystemExit) and isinstance(error.__context__, Exception):
            error = error.__context__  # as Hydra and multiprocessing catch it, print it and exit
        if self._console is not None:
            self._console.traceback = error.__traceback__
        node, inputs = self._framework.locate_failure(error) if self._framework else (None, ())
        if isinstance(error, SystemExit):
            code = error.code
            text = f"exited with code {code}." if isinstance(code, int) else f"exited: {code}"
            return node, f"The script {text}", inputs, ""
        text = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
        return node, text if node else f"The script raised {text}", inputs, traceback_text(error)
