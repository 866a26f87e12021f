"""Words and numbers for people, shared by the window and the command line."""

from __future__ import annotations

import math
from typing import Any

from tensorstep.graph.model import Frame, Node, Program
from tensorstep.recording.recording import StoredHit
from tensorstep.watch.conditions import CONDITIONS
from tensorstep.watch.spikes import Sample
from tensorstep.watch.stats import HAS_INF, HAS_NAN
from tensorstep.watch.watchpoint import error_text
from tensorstep.wire.events import INITIAL_STEP, Finding

_FLAG_RESULTS = {"operator_overflow": "finite inputs gave NaN or Inf", "breakpoint": "it has run"}


def number_text(value: float, digits: int = 5) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    return f"{value:.{digits}g}"


def count_text(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def property_rows(properties: dict[str, Any]) -> list[tuple[str, str]]:
    """Of a model's file, in words. They may come from a recording, so nothing about them is taken for granted."""

    def listed(key: str) -> list[tuple[str, str]]:
        given = properties.get(key)
        return [(str(name), str(value)) for name, value in given.items()] if isinstance(given, dict) else []

    parameters, size = properties.get("parameters"), properties.get("bytes")
    rows = [
        ("Producer", properties.get("producer")),
        ("Opset", ", ".join(map(" ".join, listed("opsets")))),
        ("IR version", properties.get("ir_version")),
        ("Parameters", isinstance(parameters, int) and f"{parameters:,}"),
        ("Size", isinstance(size, int) and bytes_text(size)),
        ("Description", properties.get("description")),
    ]
    return [(name, str(value)) for name, value in rows if value] + listed("metadata")


def bytes_text(count: float) -> str:
    power = min(int(math.log(max(count, 1), 1024)), 3)
    return f"{count / 1024**power:,.{int(power > 0)}f} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def verdict_text(steps: int, complete: bool, where: str = "") -> str:
    """For a run in which nothing was found."""
    if complete:
        return f"Nothing found in {count_text(steps, 'step')}{where}."
    if not steps:
        return "Cannot tell whether the run is sound, because none of it was watched."
    watched = f"{count_text(steps, 'step')}{where}"
    return f"Cannot tell whether the run is sound: {watched} showed nothing, but not all was watched."


def step_text(step: int) -> str:
    return "initial" if step == INITIAL_STEP else str(step)


def source_text(node: Node) -> str:
    return node.stack[0].where if node.stack else ""


def hit_result(hit: StoredHit) -> str:
    """What was measured against what, or why nothing could be."""
    if hit.error:
        return error_text(hit.error)
    if hit.actual is None:
        return _FLAG_RESULTS.get(hit.condition, "it holds NaN or Inf")
    return f"{hit.limit_text}, actual {number_text(hit.actual)}"


def hit_advice(hit: StoredHit) -> str:
    """A condition's own advice would mislead about a tensor that it could not judge."""
    if hit.error & (HAS_NAN | HAS_INF):
        return CONDITIONS["tensor_overflow"].advice
    return "Look at this tensor in the step before." if hit.error else CONDITIONS[hit.condition].advice


def hit_causes(hit: StoredHit) -> list[str]:
    """Sentences on what made a loss spike, as far as that is known."""
    if (spike := hit.spike) is None:
        return []
    found = [f"The loss is {number_text(spike.loss, 4)}, and was about {number_text(spike.usual, 4)}."]
    if spike.samples:
        found.append(f"Samples that made the rise: {', '.join(map(_sample_text, spike.samples))}.")
    elif spike.samples is not None:
        found.append("No few samples made most of the rise.")
    if spike.layers:
        layers = (
            f"{each.name} ({number_text(each.usual, 3)} to {number_text(each.norm, 3)})"
            for each in spike.layers
        )
        found.append(f"Gradient norms that jumped: {', '.join(layers)}.")
    return found


def _sample_text(sample: Sample) -> str:
    index = "" if sample.index is None else f"data set index {sample.index}, "
    return f"row {sample.row} of the batch ({index}{100 * sample.share:.0f} %)"


def hit_details(hit: StoredHit) -> str:
    """What goes under a hit's sentence."""
    return " ".join([*hit_causes(hit), hit_advice(hit)])


def hit_sentence(hit: StoredHit, program: Program) -> str:
    node = program.nodes[hit.place.node]
    name = node.name if len(node.outputs) == 1 else f"{node.name}:{hit.place.slot}"
    when = "before the first step" if hit.place.step == INITIAL_STEP else f"step {hit.place.step}"
    return f"{CONDITIONS[hit.condition].title} at {name} ({node.op}), {when}: {hit_result(hit)}."


def finding_details(finding: Finding, program: Program) -> str:
    """What goes under a finding's sentence: what came of it, and where it is in the source."""
    parts = [f"Then {finding.outcome}."] if finding.outcome else []
    if finding.node is not None and (node := program.nodes[finding.node]).stack:
        parts.append(
            f"{node.phase.capitalize()} phase, {source_text(node)}: {node.stack[0].code}".rstrip(": ")
        )
    return " ".join(parts)


def origin_lines(finding: Finding, program: Program) -> list[str]:
    """The headline, the chain and the advice, for an origin that has them."""
    stack = () if finding.node is None else program.nodes[finding.node].stack
    lines, shown = [with_source(finding.headline, stack[0] if stack else None)], {*stack[:1]}
    if finding.library_frame:
        lines.append(with_source("  Inside a library", finding.library_frame))
    for number, reason in enumerate(finding.why):
        frame = None if reason.frame in shown else reason.frame
        lines.append(("       " if number else "  Why: ") + with_source(reason.text, frame))
        shown.update([frame] if frame else ())
    lines += [f"  Then {finding.outcome}."] if finding.outcome else []
    lines += [f"  Sample: {finding.sample.text}"] if finding.sample else []
    return lines + ([f"  Try: {finding.advice}"] if finding.advice else [])


def diagnosis_lines(finding: Finding) -> list[str]:
    frames = [f"  {each.where}" + f": {each.code}" * bool(each.code) for each in finding.stack[:1]]
    related = [with_source(f"  And {each.text}", each.frame) for each in finding.why]
    return [f"{finding.explanation}. [{finding.diagnosis}]", *frames, *related, f"  {finding.advice}"]


def with_source(text: str, frame: Frame | None) -> str:
    return text if frame is None else f"{text}, {frame.where}" + f": {frame.code}" * bool(frame.code)


def with_pass(text: str, occurrence: int) -> str:
    return f"{text}, pass {occurrence}" if occurrence else text


def untraced_text(step: int) -> str:
    return f"Step {step:,} ran at full speed, so its ops were not traced."
