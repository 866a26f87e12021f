"""Say how an export went wrong, from how the model ran on the example, in training mode, and here."""

from __future__ import annotations

import os
import re
from itertools import takewhile
from typing import NamedTuple

from tensorstep.analysis.compare.export.blame import Blame
from tensorstep.analysis.compare.export.runs import Eager
from tensorstep.graph.model import Frame, Node, Port
from tensorstep.wire.exports import WRITE_THROUGH_VIEW, Export

_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")
_TO_NUMPY = ("numpy", "array", "tolist")
_RANDOM = re.compile("^rand|^normal|^uniform|bernoulli|multinomial|poisson|exponential|gumbel|rrelu")
_RANDOM_IN_FILE = ("Dropout", "Random", "Bernoulli", "Multinomial")
_TAKES_SIZES = re.compile("view|reshape|interpolate|upsample|pool|expand|fold")
_KEEP_A_TENSOR = "Keep it a tensor: use no int(), float(), len() or .item() on it."


class Mechanism(NamedTuple):
    kind: str
    node: Node
    """In PyTorch."""
    text: str
    advice: str = ""
    twin: Port | None = None
    """In the file, if it is not the one that `Blame` found."""
    frame: Frame | None = None
    """If it is not the node's."""


def explain(blame: Blame, export: Export, as_exported: Eager | None) -> Mechanism:
    return (
        (as_exported and _training_mode(blame, as_exported))
        or _randomness(blame)
        or _lost_write(blame)
        or (blame.sound and _Frozen(blame, blame.sound.eager, export).mechanism())
        or _other_result(blame)
    )


def _random_in_file(blame: Blame, node: Node) -> Port | None:
    found = [each for each in blame.wrong_in_file if each.op.startswith(_RANDOM_IN_FILE)]
    near = [each for each in blame.following(node.inputs) if each in found]
    return Port((near or found)[0].id) if found else None


def _training_mode(blame: Blame, trained: Eager) -> Mechanism | None:
    """The op, or what feeds it, is called otherwise in the modes that the exporter saw."""
    eager, reached = blame.eager, [blame.node]
    for node in reached:  # in evaluation mode a dropout hands its input on, so it has a twin
        for port, source in zip(node.inputs, eager.sources(node)):
            if source not in reached and (port in blame.suspects or _hands_on(eager, source)):
                reached.append(source)
    for node in sorted(reached, key=lambda each: each.id):
        other = eager.counterpart(node, trained)
        extra = (
            [each for each in trained.sources(other) if not trained.counterpart(each, eager)] if other else []
        )
        if node.kind != "op" or (other and other.attributes == node.attributes and not extra):
            continue
        twin, module = _random_in_file(blame, node), eager.calls[node.id].module
        if extra or other is None:
            effect, frame = (
                "takes the branch meant for training",
                extra[0].stack[0] if extra and extra[0].stack else None,
            )
        elif "norm" in node.op:
            effect, frame, twin = "uses each batch's own statistics", None, None
        elif twin is not None:
            effect, frame = "drops values at random", None
        else:
            continue
        text = f"{module or 'The model'} was in training mode when it was exported, so the file {effect}."
        advice = "Call eval() on the model after its last change, and export it in that mode."
        return Mechanism("training_mode", node, text, advice, twin, frame)
    return None


def _hands_on(eager: Eager, node: Node) -> bool:
    source = node.inputs[0] if node.inputs and node.outputs else None
    own, given = eager.sketches[node.id][:1], source and eager.sketches[source.node][source.slot]
    return bool(own and own[0] and given and own[0].sums == given.sums)


def _randomness(blame: Blame) -> Mechanism | None:
    node = blame.node
    drops_attention = "scaled_dot" in node.op and node.attributes.get("dropout_p", "0") not in ("0", "0.0")
    if drops_attention or ("dropout" in node.op and not _hands_on(blame.eager, node)):
        text = "This dropout stays on in evaluation mode, so its results are random."
        advice = "Let it depend on the mode: pass training=self.training, or a probability of 0."
        return Mechanism("training_mode", node, text, advice, _random_in_file(blame, node))
    for each in (blame.eager.nodes[port.node] for port in blame.behind([blame.port])):
        if _RANDOM.search(each.op):
            if twin := _random_in_file(blame, each):
                return Mechanism(
                    "random", each, f"{each.op} draws numbers that the file cannot be given.", "", twin
                )
            text = "PyTorch draws new random numbers here, and the file holds those of one draw."
            return Mechanism("frozen_value", each, text, "Make the random numbers an input of the model.")
    return None


def _lost_write(blame: Blame) -> Mechanism | None:
    """An exporter that misses a write also drops all that was computed only to be written."""
    eager = blame.eager
    for node in (eager.nodes[port.node] for port in blame.suspects):
        if node.op != WRITE_THROUGH_VIEW or blame.port not in blame.behind([Port(node.id)]):
            continue
        if any(each.op.startswith("Scatter") for each in blame.following(node.inputs[:1])):
            return None
        writer = eager.sources(node)[1]
        return Mechanism(
            "view_write",
            writer,
            f"{writer.op} writes into a view of another tensor, and the file goes on with that tensor's old values.",
            "Build a new tensor, as with torch.cat or torch.where, or export with dynamo=True.",
        )
    return None


def _other_result(blame: Blame) -> Mechanism:
    node, trial = blame.node, blame.eager.trial
    own, twin = node.outputs[blame.port.slot].shape, blame.attempt.sketches.get(blame.twin)
    kept_shape = (
        blame.sound and twin and own != twin.shape == blame.sound.sketches.get(blame.twin, twin).shape
    )
    if trial.axis and (blame.attempt.failures or kept_shape):
        old, new = trial.sizes
        text = f"The size of {trial.axis} was frozen: {old} in the file, {new} here."
        return Mechanism(
            "frozen_size",
            node,
            text,
            "Export with dynamo=True, which keeps sizes symbolic." * (not _has_lines(blame)),
        )
    if blame.attempt.failures:
        return Mechanism("failure", node, "PyTorch runs it.")
    op = blame.attempt.program.nodes[blame.twin.node].op
    settings = ", ".join(
        f"{key}={text}" for key, text in node.attributes.items() if not key.isdecimal() and text != "None"
    )
    return Mechanism(
        "semantics",
        node,
        f"On equal inputs, the file's {op} does not compute the same as {node.op}({settings:.200}).",
        "Write this step with other ops or arguments, or try the other exporter or a newer opset.",
    )


def _has_lines(blame: Blame) -> bool:
    return any(node.stack for node in blame.attempt.program.nodes)


class _Frozen:
    """The file is right on the example, so it holds something that was true only there."""

    def __init__(self, blame: Blame, example: Eager, export: Export) -> None:
        self._blame, self._here, self._example, self._warned = blame, blame.eager, example, set(export.warned)

    def mechanism(self) -> Mechanism | None:
        nodes = [self._here.nodes[port.node] for port in reversed(self._blame.behind([self._blame.port]))]
        for find in (self._branch, self._number, self._array):
            if found := next(filter(None, map(find, nodes)), None):
                return found
        return self._reshape()

    def _reshape(self) -> Mechanism | None:
        """A view has the values of its input, so its frozen size shows only in the shape of a later result."""
        blame, reached = self._blame, [self._blame.node]
        own, twin = blame.node.outputs[blame.port.slot].shape, blame.attempt.sketches.get(blame.twin)
        for node in reached if twin is not None and twin.shape != own else ():
            reached += [each for each in self._here.sources(node) if _hands_on(self._here, each)]
            if found := self._number(node):
                return found
        return None

    def _branch(self, node: Node) -> Mechanism | None:
        here, example = self._here, self._example
        if (other := here.counterpart(node, example)) is None:
            return self._forked(node, _fork(here, node, example), None) if node.kind == "op" else None
        for source in example.sources(other):
            if source.kind == "op" and example.counterpart(source, here) is None:
                fork = _fork(example, source, here)
                return self._forked(node, fork, fork, example.calls[source.id].site)
        return None

    def _forked(self, node: Node, fork: Frame | None, frame: Frame | None, site: str = "") -> Mechanism:
        site = (site or self._here.calls[node.id].site).rpartition("#")[0]
        old, new = (
            sum(call.site.rpartition("#")[0] == site for call in run.calls)
            for run in (self._example, self._here)
        )
        at = f" at {fork.where}" if fork else ""
        if old and new:
            text = f"The loop{at} was unrolled: {old} passes in the file, {new} here."
            advice = "Use ops on the whole tensor, or put the loop in a torch.jit.script function."
            return Mechanism("frozen_loop", node, text, advice, frame=frame)
        text = f"The branch{at} was frozen: the file always goes the way that the example went."
        return Mechanism(
            "frozen_branch", node, text, "Use torch.where or torch.cond in its place.", frame=frame
        )

    def _number(self, node: Node) -> Mechanism | None:
        other = self._here.counterpart(node, self._example)
        was, now = (_NUMBER.findall(" ".join(each.attributes.values())) for each in (other or node, node))
        changes = [(old, new) for old, new in zip(was, now) if old != new]
        own, twin = node.outputs[0].shape or (), self._blame.attempt.sketches.get(self._blame.twin)
        if node is self._blame.node and twin is not None and twin.shape == own:  # these sizes got through
            changes = [
                each for each in changes if each[1] not in map(str, own) or not _TAKES_SIZES.search(node.op)
            ]
        if not changes:
            return None
        old, new = (f"{float(each):.6g}" if "." in each else each for each in changes[0])
        made = self._conversion(node)
        text = f"A number was frozen: {old} in the file, {new} here."
        text += (
            f" It left the graph at {made.where}."
            if made and made[:2] != (node.stack or [made])[0][:2]
            else ""
        )
        return Mechanism(
            "frozen_size" if self._here.trial.axis else "frozen_value", node, text, _KEEP_A_TENSOR
        )

    def _array(self, node: Node) -> Mechanism | None:
        here = self._here
        other = here.counterpart(node, self._example)
        if node.inputs or other is None or here.sketches[node.id] == self._example.sketches[other.id]:
            return None
        left = [each for each in here.nodes[: node.id] if each.op in _TO_NUMPY]
        text = "These values are computed outside PyTorch, so the file holds the example's as a constant."
        return Mechanism("frozen_value", (left or [node])[-1], text, "Compute them with PyTorch's own ops.")

    def _conversion(self, node: Node) -> Frame | None:
        """The last line before it, in the same file, at which a tensor became a Python value."""
        here = self._here
        reads = {each.stack[0][:2] for each in here.nodes[: node.id] if each.stack and not each.outputs}
        files = {each.file for each in node.stack}
        for file, line in reversed(here.lines[: here.calls[node.id].lines_before]):
            if ((file, line) in self._warned or (file, line) in reads) and os.path.abspath(file) in files:
                return Frame(file, line)
        return None


def _fork(run: Eager, node: Node, other: Eager) -> Frame | None:
    """The last line that both runs went through before `run` came to a call that the other did not make."""
    shared = next((each for each in reversed(run.nodes[: node.id]) if run.counterpart(each, other)), None)
    twin = shared and run.counterpart(shared, other)
    if shared is None or twin is None:
        return None
    ours = run.lines[max(run.calls[shared.id].lines_before - 1, 0) : run.calls[node.id].lines_before]
    theirs = other.lines[max(other.calls[twin.id].lines_before - 1, 0) :]
    common = [each for each, _ in takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs))]
    return Frame(os.path.abspath(common[-1][0]), common[-1][1]) if common else None
