"""When `--rescue` saves. What it saves is the target's business."""

from __future__ import annotations

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError, own_error_text
from tensorstep.wire.events import StopReason
from tensorstep.wire.launch import Capability


class Rescuer:
    """A finding makes a rescue due, and the agent has it saved at its next checkpoint."""

    def __init__(self, target: Target, agent: AgentApi) -> None:
        self._target, self._agent = target, agent
        self._reasons: set[StopReason] = set()
        self.is_due = False

    def note_finding(self, reason: StopReason) -> None:
        """Only the first of each kind counts. After an origin there are no sound weights left."""
        if self._target.launch.rescue and self._reasons.isdisjoint((reason, StopReason.ORIGIN)):
            self._reasons.add(reason)
            self.is_due = True

    def save(self) -> None:
        try:
            if (save := self._target.services.get(Capability.RESCUE)) is not None:
                self._agent.notice(save(self._target.launch.rescue)["text"])
        except TensorstepError as error:
            self._agent.notice(str(error))
        except Exception as error:
            self._agent.unwatched(f"The rescue could not be saved: {own_error_text(error)}.", error)
        finally:
            self.is_due = False
