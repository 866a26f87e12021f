"""A Python script as a target."""

from __future__ import annotations

import os
import pkgutil
import sys
import traceback
from functools import partial
from typing import Any, ClassVar

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Graph
from tensorstep.targets.script.frames import add_framework_folders, is_ours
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

    def run(self, agent: AgentApi) -> None:
        for package in self.frameworks:
            after_import(package, partial(self._attach, package, agent))
        process = os.getpid()
        try:
            self._script.run()
        except BaseException as error:
            if os.getpid() != process:
                raise  # a child that the script forked ends as it would anywhere
            if not (isinstance(error, SystemExit) and error.code in (None, 0)):
                self._fail(agent, error)
        if os.getpid() != process:
            sys.exit()
        if self._framework is not None:
            self._framework.finish()
        if not self.program.nodes:
            agent.notice(
                f"The script ran no {self.info.device} op in its main thread, so there was nothing to check."
            )
        self._script.finish()

    def value(self, place: Place) -> Any:
        return self._framework and self._framework.value(place)

    def release(self) -> None:
        if self._framework is not None:
            self._framework.release()

    def _attach(self, package: str, agent: AgentApi) -> None:
        if not agent.detached:
            add_framework_folders(sys.modules[package].__path__)
            self._framework = pkgutil.resolve_name(self.frameworks[package])(self, agent)

    def _fail(self, agent: AgentApi, error: BaseException) -> None:
        self.exit_code = 130 if isinstance(error, KeyboardInterrupt) else 1
        if isinstance(error, SystemExit):
            self.exit_code = code = error.code
            text = (
                f"The script exited with code {code}."
                if isinstance(code, int)
                else f"The script exited: {code}"
            )
            details = ""
        else:
            report = traceback.TracebackException.from_exception(error)
            report.stack[:] = [frame for frame in report.stack if not is_ours(frame.filename)]
            details = "".join(report.format())
            print(details, end="", file=sys.stderr, flush=True)
            text = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
        node, inputs = self._framework.locate_failure(error) if self._framework else (None, ())
        agent.fail(node, text if node or not details else f"The script raised {text}", inputs, details)
