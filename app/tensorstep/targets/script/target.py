"""A Python script as a target."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from tensorstep.agent.ending import Terminated, outlast_launcher
from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError, own_error_text
from tensorstep.graph.model import Graph, Node
from tensorstep.targets.script.exits import (
    exit_code_of,
    flush_open_files,
    print_as_python_would,
    traceback_text,
)
from tensorstep.targets.script.frames import add_framework_folders
from tensorstep.targets.script.framework import Framework
from tensorstep.targets.script.runner import Script, after_import
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch


class ScriptTarget(Target):
    """Runs the user's script on the main thread, as Python would, and lets each framework that it imports report.

    A subclass names the frameworks.
    """

    frameworks: ClassVar[dict[str, str]]
    """By the package's name, its `Framework` as `module:class`. Neither may be imported before the script does."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._script = Script(launch.target, launch.arguments)
        self.program.add_graph(Graph(os.path.basename(launch.target)))
        self._framework: Framework | None = None
        self._refusal: TensorstepError | None = None

    def run(self, agent: AgentApi) -> None:
        for package in self.frameworks:
            after_import(package, partial(self._attach, package, agent))
        process, failure = os.getpid(), None
        try:
            self._script.run()
        except BaseException as error:
            failure = error
        if os.getpid() != process:  # a child that the script forked ends as it would anywhere
            raise failure or SystemExit
        self.exit_code = exit_code_of(failure)
        if self._refusal is not None:
            raise self._refusal
        if failure is not None and not isinstance(failure, SystemExit):
            print_as_python_would(failure)
        if agent.terminated:
            return
        if self.exit_code not in (None, 0) and failure is not None:
            flush_open_files()
            agent.fail(*self._describe(failure))
        if self._framework is not None:
            self._framework.finish()
        if not self.program.nodes:
            agent.notice(f"The script ran no {self.info.device} op, so there was nothing to check.")
        self._script.finish()

    def interrupt(self) -> None:
        outlast_launcher()
        if self._framework is not None:
            self._framework.forbid_training()
        super().interrupt()

    def value(self, place: Place) -> Any:
        return self._framework and self._framework.value(place)

    def release(self) -> None:
        if self._framework is not None:
            self._framework.release()

    def _attach(self, package: str, agent: AgentApi) -> None:
        if agent.detached:
            return
        add_framework_folders(sys.modules[package].__path__)
        try:
            self._framework = pkgutil.resolve_name(self.frameworks[package])(self, agent)
        except TensorstepError as error:
            self._refusal = error
            raise Terminated from None
        except Exception as error:
            agent.unwatched(f"{self.info.device} could not be watched: {own_error_text(error)}.", error)

    def _describe(self, error: BaseException) -> tuple[Node | None, str, Sequence[Any], str]:
        """The node that failed, a message, the node's inputs and a traceback."""
        if isinstance(error, SystemExit) and isinstance(error.__context__, Exception):
            error = error.__context__  # as Hydra and multiprocessing catch it, print it and exit
        node, inputs = self._framework.locate_failure(error) if self._framework else (None, ())
        if isinstance(error, SystemExit):
            code = error.code
            text = f"exited with code {code}." if isinstance(code, int) else f"exited: {code}"
            return node, f"The script {text}", inputs, ""
        text = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
        return node, text if node else f"The script raised {text}", inputs, traceback_text(error)
