"""A PyTorch script as a target."""

from __future__ import annotations

import importlib.util
import os
import sys
import traceback
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tensorstep.agent.target import Target
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Graph
from tensorstep.targets.pytorch.tensors import TorchAdapter
from tensorstep.targets.script.frames import is_ours
from tensorstep.targets.script.runner import Script, after_import
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch, TargetInfo

if TYPE_CHECKING:
    from tensorstep.agent.agent import Agent
    from tensorstep.targets.pytorch.training import Training


class PyTorchTarget(Target):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._script = Script(launch.target, launch.arguments)
        if importlib.util.find_spec("torch") is None:
            raise TensorstepError(
                f"PyTorch is not installed in {sys.executable}: choose the script's interpreter "
                "(--python on the command line)."
            )
        self.adapter = TorchAdapter()
        self.program.add_graph(Graph(os.path.basename(launch.target)))
        self.info = TargetInfo(format="pytorch", device="PyTorch", grows=True)
        self._training: Training | None = None

    def run(self, agent: Agent) -> None:
        after_import("torch", lambda: self._attach(agent))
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
        if self._training is not None:
            self._training.finish()
        if not self.program.nodes:
            agent.notice("The script ran no PyTorch op in its main thread, so there was nothing to check.")
        self._script.finish()

    def value(self, place: Place) -> Any:
        return self._training and self._training.weights.value(place)

    def release(self) -> None:
        if self._training is not None:
            self._training.active = False

    def describe(self, **changes: Any) -> None:
        if (info := replace(self.info, **changes)) != self.info:
            self.info = info

    def _attach(self, agent: Agent) -> None:
        from tensorstep.targets.pytorch.hooks import install
        from tensorstep.targets.pytorch.training import Training

        if agent.detached:
            return
        self._training = Training(self, agent)
        install(self._training)

    def _fail(self, agent: Agent, error: BaseException) -> None:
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
        node, inputs = self._training.failure(error) if self._training else (None, ())
        agent.fail(node, text if node or not details else f"The script raised {text}", inputs, details)
