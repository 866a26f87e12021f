"""An activation feeds a loss that applies it again."""

from __future__ import annotations

from itertools import takewhile

from tensorstep.targets.pytorch.diagnoses.facts import Kind
from tensorstep.targets.pytorch.diagnoses.record import Loss, Op
from tensorstep.targets.script.frames import is_users


class DoubleActivation(Kind):
    name = "double-activation"

    def loss_recorded(self, loss: Loss) -> None:
        for op in loss.live_ops:
            first = op.inputs[0].unviewed.maker if op.inputs else None
            if first is None:
                continue
            if (first.name, op.name) == ("softmax", "logsoftmax") and any(
                each[2] == "cross_entropy" for each in op.path
            ):
                self._found(first, op, "Softmax", "cross_entropy")
            elif (first.name, op.name) == ("sigmoid", "binarycrossentropywithlogits"):
                self._found(first, op, "Sigmoid", "binary_cross_entropy_with_logits")

    def _found(self, first: Op, second: Op, activation: str, loss: str) -> None:
        in_libraries = takewhile(lambda each: not is_users(each[0]), first.path)
        in_container = any(file.endswith("container.py") for file, _, _ in in_libraries)
        self.report(
            f"{activation} is applied twice: its result goes to {loss}, which expects logits and gets only values "
            "between 0 and 1",
            f"Remove this {activation.lower()}, and apply it only where you need probabilities.",
            (in_container and first.built_at) or first.frame, first, [("the loss is computed here", second.frame)],
        )  # fmt: skip
