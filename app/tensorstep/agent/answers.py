"""Answer what the session asks while the run stands still: views of tensors, edits, and the target's own services."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorstep.agent.inspector import Inspector
from tensorstep.agent.target import AtHand, Target
from tensorstep.errors import TensorstepError, own_error_text
from tensorstep.graph.model import Node
from tensorstep.watch import views
from tensorstep.wire import arrays
from tensorstep.wire.channel import Channel, Message
from tensorstep.wire.events import Place


class Answers:
    def __init__(self, channel: Channel, target: Target, inspector: Inspector) -> None:
        self._channel, self._target, self.inspector = channel, target, inspector
        self.at_hand: AtHand | None = None
        """The op at which the run is paused."""
        self.edited_outputs: dict[int, Any] = {}
        self._last_pulled: dict[Place, Any] = {}

    def forget(self) -> None:
        self._last_pulled.clear()

    def answer(self, command: Message) -> None:
        reply: Message = {"type": "reply", "id": command["id"]}
        name, arguments, payload = command["name"], command["arguments"], b""
        try:
            if name == "view":
                value = self._array(Place(*arguments["place"]))
                other = self._array(Place(*arguments["other"])) if arguments.get("other") else None
                reply["result"], array = views.answer(value, arguments["request"], other)
                if array is not None:
                    reply["array"], payload = arrays.pack(array)
            elif name == "send_recent":
                reply["result"] = {}
                self.inspector.send_recent()
            elif name in self._target.services:
                reply["result"] = self._target.services[name](**arguments)
            else:
                raise TensorstepError(f"This kind of target cannot do '{name}'.")
            self._channel.send(reply, payload)
        except TensorstepError as error:
            self._channel.send({"type": "reply", "id": command["id"], "error": str(error)})
        except Exception as error:
            self._channel.send({"type": "log", "text": "".join(traceback.format_exception(error))})
            self._channel.send({"type": "reply", "id": command["id"], "error": f"{own_error_text(error)}."})

    def edit(self, place: Place, index: Sequence[int], text: str) -> tuple[Node, Any]:
        """One element of the paused op's result. A copy takes its place, since it may share memory with a weight."""
        at_hand = self.at_hand
        old = self._outputs().get(place)
        if at_hand is None or not isinstance(old, np.ndarray) or old.dtype.kind not in "fiub":
            raise TensorstepError(
                "Only the numbers that the paused op has just made can be changed: run to that op first."
            )
        new = old.copy()
        try:
            typed = text.strip().replace("−", "-").lower()
            with np.errstate(over="ignore"):
                new[tuple(index)] = (float if old.dtype.kind == "f" else int)(
                    {"true": "1", "false": "0"}.get(typed, typed)
                )
        except (ValueError, OverflowError):
            raise TensorstepError(f"'{text}' is not a number that fits {old.dtype}.") from None
        self.at_hand = at_hand._replace(outputs=[new if each is old else each for each in at_hand.outputs])
        self.edited_outputs[place.slot] = new
        self.inspector.tracer.carry([old], new)
        self.inspector.tracer.found(new, at_hand.node, place.step)
        self.show(place, new)
        return at_hand.node, new[tuple(index)]

    def show(self, place: Place, value: Any) -> None:
        self.forget()
        self.inspector.replace_value(place, value)

    def _outputs(self) -> dict[Place, Any]:
        if (at_hand := self.at_hand) is None:
            return {}
        occurrence = self.inspector.latest.get(at_hand.node.id, (0, 0))[1]
        return {
            Place(at_hand.step, at_hand.node.id, slot, occurrence): each
            for slot, each in enumerate(at_hand.outputs)
        }

    def _array(self, place: Place) -> Any:
        if place not in self._last_pulled:
            value = self._find(place)
            if value is None:
                raise TensorstepError("This value was not captured.")
            # Scrolling asks for the same one or two tensors again and again.
            self._last_pulled = {
                **dict(list(self._last_pulled.items())[-1:]),
                place: self._target.adapter.array(value),
            }
        return self._last_pulled[place]

    def _find(self, place: Place) -> Any:
        value, at_hand = self.inspector.recent.get(place), self.at_hand
        if value is None and at_hand is not None:
            inputs = self.inspector.input_places(at_hand.node, at_hand.step, at_hand.inputs)
            value = {**dict(inputs), **self._outputs()}.get(place)
        return self._target.value(place) if value is None else value
