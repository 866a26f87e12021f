"""Decide what a rescue holds and whether it is sound, and write its folder."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError, headline
from tensorstep.system.files import error_text, new_folder
from tensorstep.targets.pytorch.guard.guard import Guard
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.rescue import from_tape, state
from tensorstep.targets.pytorch.rescue.plain import on_cpu, plain
from tensorstep.targets.pytorch.rescue.readme import readme
from tensorstep.targets.pytorch.rescue.step_start import StepStart
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.watch.tensor_adapter import NAN

Files = dict[str, Any]


class Rescue:
    """It runs on the script's thread, while the script waits in one of its calls or has ended."""

    def __init__(self, target: Target, agent: AgentApi, steps: Steps, guard: Guard) -> None:
        self._target, self._agent, self._steps, self._guard = target, agent, steps, guard
        self._weights = steps.ops.weights
        self._traced = steps.listener = StepStart()

    def save(self, folder: str) -> dict[str, Any]:
        """The result has the new `folder`, whether its weights are `sound`, and a `text` that says so."""
        try:
            with self._steps.untraced(raising=True):
                return self._save(Path(folder).expanduser().absolute())
        except (OSError, RuntimeError) as error:  # PyTorch reports a full disk as the latter
            cause = error_text(error) if isinstance(error, OSError) else headline(error)
            raise TensorstepError(f"The rescue could not be saved in {folder}: {cause}.") from None

    def _save(self, parent: Path) -> dict[str, Any]:
        steps, step, info = self._steps, self._agent.step, self._target.info
        start = from_tape.step_start(self._guard.tape, self._is_weight) if self._guard.on else self._traced
        is_after = not steps.is_open and (steps.has_optimizer or steps.by_hand)
        models, sharded = state.named_models(self._weights), info.sharded or state.is_sharded(self._weights)
        files = self._training_state(models, StepStart() if is_after else start, sharded)
        if not files:
            raise TensorstepError("The script holds no model, so there is nothing to rescue.")
        if flaw := self._flaw(files):
            files = {f"spoilt-{name}": each for name, each in files.items()}
            what = f"the weights and optimizer state of step {step}, which are ALREADY SPOILT ({flaw})"
        elif is_after:
            what = f"the weights and optimizer state from after the update of step {step}, which are finite"
        else:
            what = f"the last sound weights and optimizer state, from before step {step}"
        files.update(self._step_files(start, models))
        parent = parent / f"rank-{info.rank}" if info.ranks > 1 else parent
        with new_folder(parent / f"step-{step}") as staging:
            for name, contents in files.items():
                with (staging.path / name).open("wb") as file:
                    torch.save(contents, file)
            text = readme(what, step, list(files), not (flaw or is_after), sharded)
            (staging.path / "README.txt").write_text(text, encoding="utf-8")
        text = f"The rescue in {staging.path} has {what}" + ", and the step's batch" * ("batch.pt" in files)
        return {"folder": str(staging.path), "sound": not flaw, "text": f"{text}."}

    def _training_state(self, models: dict[str, Any], start: StepStart, sharded: bool) -> Files:
        files = {
            _weights_file(name, len(models)): state.model_state(name, each, self._weights, start, sharded)
            for name, each in models.items()
        }
        if loose := state.loose_parameters(self._weights, models):
            files["parameters.pt"] = loose
        for kind, objects in state.training_objects(self._weights).items() if files else ():
            for number, each in enumerate(objects, 1):
                name = f"{kind}-{number}.pt" if len(objects) > 1 else f"{kind}.pt"
                files[name] = plain(each.state_dict(), on_cpu)
        return files

    def _flaw(self, files: Files) -> str:
        """An Inf is in its place in a mask or a scheduler's best loss, but not in what is trained."""
        faults, current = self._target.adapter.faults, self._agent.current
        for weight, tensor in self._weights:
            if weight.node.trainable and faults(tensor):
                return f"{weight.node.name} holds NaN or Inf"
        for name, contents in files.items():
            is_optimizer = name.startswith("optimizer")
            if any(found if is_optimizer else found & NAN for found in map(faults, tensors_in(contents))):
                return f"{name.removesuffix('.pt')} holds NaN or Inf"
        if self._steps.is_open and not self._guard.on and current and current.phase == "optimizer":
            return "the update is half done" if self._steps.learned else ""
        return ""

    def _step_files(self, start: StepStart, models: dict[str, Any]) -> Files:
        files = {id(each): _weights_file(name, len(models)) for name, each in models.items()}
        calls = [
            {
                "weights": files.get(call.model or 0),
                **dict(zip(("args", "kwargs"), plain(call.arguments, on_cpu))),
                "generators": state.generator_states(call.generators),
            }
            for call in start.calls
        ]
        batch = {"batch": plain(start.batch, on_cpu), "calls": calls, "targets": plain(start.targets, on_cpu)}
        both = {
            "batch.pt": batch if any(batch.values()) else None,
            "generators.pt": state.generator_states(start.generators),
        }
        return {name: each for name, each in both.items() if each is not None}

    def _is_weight(self, tensor: Any) -> bool:
        return isinstance(tensor, torch.nn.Parameter) or self._weights.node_of(tensor) is not None


def _weights_file(model: str, models: int) -> str:
    name = re.sub(r"\W", "_", model) or "model"
    return f"weights-{name}.pt" if models > 1 else "weights.pt"
