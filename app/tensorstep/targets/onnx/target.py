"""An ONNX model as a target: one step is one inference."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from tensorstep.agent.jobs import Jobs
from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx import about
from tensorstep.targets.onnx.executor import Executor
from tensorstep.targets.onnx.feed import Feed
from tensorstep.targets.onnx.job_context import JobContext
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.replay import Replay
from tensorstep.targets.onnx.reporter import Reporter
from tensorstep.targets.onnx.values import OnnxAdapter, shown
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Capability, Launch, TargetInfo, provider_text

MAX_THREADS = 1024
_TOKENS_SHOWN = 200
_DECODING = (
    "Each step decodes one token: the most likely one is the next step's input, with the cache so far."
)
# By name, since opening a model must not wait for their imports.
_JOBS = {
    "survey": "tensorstep.targets.onnx.fusion.survey:survey",
    "time_groups": "tensorstep.targets.onnx.fusion.timing:time_groups",
    "compare": "tensorstep.targets.onnx.compare.job:compare",
    "sketching": "tensorstep.targets.onnx.compare.sketching:begin_sketching",
    "repair": "tensorstep.targets.onnx.repair.job:begin_repair",
    "extract": "tensorstep.targets.onnx.extract.job:extract",
}


class OnnxTarget(Target):
    """Opens a model and runs one inference a step, on the main thread of the target process."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        _check_threads(launch.threads)
        self.adapter = OnnxAdapter()
        self.model = Model(Path(launch.target), self.program)
        self.feed = Feed(self.model, launch, self._infer)
        self._provider = launch.provider and _find_provider(launch.provider)
        self._alive: dict[str, Any] = {}
        self._history: list[tuple[int, Feed, Replay]] = []
        """What each stretch of steps ran with, by its first step."""
        self._step = -1
        self._tokens: list[int] = []
        jobs = Jobs(
            _JOBS,
            lambda: JobContext(self.model, self.feed, self.launch, self.executor, self.services, self._infer),
        )
        self.services.update(
            set_inputs=self._set_inputs,
            providers=self._providers,
            examine=lambda: about.examine(self.model, self.info.properties["bytes"], self.launch.threads),
            document=lambda node: about.operator_documentation(self.model, node),
            begin_job=jobs.begin,
            advance_job=jobs.advance,
        )
        self.info = TargetInfo(
            format="onnx",
            device=_device(self._provider),
            default_steps=1,
            single_shot=True,
            capabilities=[
                Capability.EDIT_TENSORS,
                Capability.SET_INPUTS,
                Capability.COMPARE_MODELS,
                Capability.EXTRACT,
                Capability.EXAMINE,
                Capability.PLAN_FUSION,
                *[Capability.TAKE_TEXT] * self.feed.takes_text,
            ],
            properties=about.properties(self.model),
            notes=[*filter(None, [about.duplicate_names(self.model)])],
            symbols=self.feed.symbols,
            cannot_run=self.model.obstacle(),
        )

    def executor(self, model: Model | None = None) -> Executor:
        """A new one, for this model or another, with this target's threads and provider."""
        # Importing the runtime takes as long as opening a model, and drawing needs none of it.
        from tensorstep.targets.onnx.runtime import Runtime

        model = model or self.model
        return Executor(model, Runtime(model, self.launch.threads, self._provider))

    def run(self, agent: AgentApi) -> None:
        model = self.model
        stored = [
            (node, model.stored(plan, node.outputs[0].name)) for plan in model.plans for node in plan.sources
        ]
        for node, value in stored:
            agent.initial(node, value)
        agent.checkpoint()
        self._reporter = Reporter(agent, [each for each in stored if each[0].kind == "weight"])
        self._kept = agent.kept_value
        feed, provider, executor = None, self._provider, self.executor()
        for step in itertools.count():
            agent.begin_step()
            if provider != self._provider:
                feed, provider, executor = None, self._provider, self.executor()
            frame = executor.start(inputs := self.feed.arrays(step))
            if feed is not self.feed:
                self._history.append((step, feed := self.feed, Replay(executor)))
                self._tokens = []
                for notice in filter(None, (feed.notice, _DECODING * bool(feed.decoder))):
                    agent.notice(notice)
            self._step, self._alive = step, frame.alive
            outputs = executor.run(frame, self._reporter)
            if feed.decoder is not None:
                self._note_token(feed, feed.advance(inputs, self._by_name(outputs))[:1])
            agent.end_step()

    def _by_name(self, outputs: list[Any]) -> dict[str, Any]:
        return {node.name: each for node, each in zip(self.model.main.outputs, outputs)}

    def _infer(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return self._by_name(self._unwatched.run(self._unwatched.start(inputs)))

    @cached_property
    def _unwatched(self) -> Executor:
        return self.executor()

    def _note_token(self, feed: Feed, token: list[int]) -> None:
        self._tokens = [*self._tokens, *token][-_TOKENS_SHOWN:]
        text = (
            self.launch.text is not None and feed is self.feed and feed.tokenizer.decode(self._tokens, False)
        )
        self.update_info(decoded=text or " ".join(map(str, self._tokens)))

    def value(self, place: Place) -> Any:
        nodes = self.program.nodes
        if not (0 <= place.node < len(nodes) and 0 <= place.slot < len(nodes[place.node].outputs)):
            return None
        node = nodes[place.node]
        name = node.outputs[place.slot].name
        if node.kind in ("weight", "constant"):
            return self.model.stored(self.model.plans[node.graph], name)
        # Running an edited step again would give the values that it had without the edit.
        if not name or not 0 <= place.step <= self._step or place.step in self.info.edited:
            return None
        _, feed, replay = next(each for each in reversed(self._history) if each[0] <= place.step)
        live = place.step == self._step
        if node.graph:
            return shown(
                replay.inner_value(
                    place, feed.arrays(place.step), self._reporter.events if live else math.inf
                )
            )
        maker = replay.makers.get(name)
        if place.occurrence or (maker is not None and live and maker.node.id > self._reporter.last_top_op):
            return None
        return shown(replay.value(name, self._left_of(place.step, feed, replay)))

    def _left_of(self, step: int, feed: Feed, replay: Replay) -> Callable[[str], Any]:
        """Looks up, by name, what can be had of a step without running an op."""
        fixed = self.model.main.fixed
        alive = self._alive if step == self._step else fixed
        inputs = cache(lambda: feed.arrays(step))

        def find(name: str) -> Any:
            if name in alive:
                return alive[name]
            if (maker := replay.makers.get(name)) is None:
                return fixed[name] if name in fixed else inputs()[name]
            return self._kept(Place(step, maker.node.id, maker.entry.writes.index(name)))

        return find

    def _set_inputs(
        self,
        inputs: str | None = None,
        dims: dict[str, int] | None = None,
        provider: str | None = None,
        threads: int | None = None,
        typed: dict[str, str] | None = None,
        text: str | None = None,
    ) -> dict[str, Any]:
        """From the next step on. The runtime takes its number of threads only before the first op."""
        _check_threads(threads)
        launch = replace(self.launch, inputs=inputs, dims=dims or {}, typed=typed or {}, text=text)
        self.feed = Feed(self.model, launch, self._infer, self._step + 1)
        self.launch = replace(launch, threads=threads or launch.threads)
        if provider:
            from tensorstep.targets.onnx.sessions import CPU, require_started, session_options

            if (found := _find_provider(provider)) != CPU:
                require_started(found, session_options(self.launch.threads))
            self._provider = found
            self.update_info(device=_device(self._provider))
        return {}

    def _providers(self) -> dict[str, Any]:
        from tensorstep.targets.onnx.sessions import installed_providers

        return {"installed": installed_providers(), "chosen": _find_provider(self._provider)}


def _check_threads(threads: int | None) -> None:
    if threads is not None and not 0 <= threads <= MAX_THREADS:
        raise TensorstepError(f"The number of threads must be from 1 to {MAX_THREADS}, not {threads}.")


def _find_provider(wanted: str | None) -> str:
    from tensorstep.targets.onnx.sessions import find_provider

    return find_provider(wanted)


def _device(provider: str | None) -> str:
    where = provider_text(provider)
    try:
        return f"ONNX Runtime {metadata.version('onnxruntime')} on {where}"
    except metadata.PackageNotFoundError:  # installed under another name, such as onnxruntime-gpu
        return f"ONNX Runtime on {where}"
