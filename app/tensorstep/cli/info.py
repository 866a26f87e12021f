"""`tensorstep info`."""

from __future__ import annotations

from typing import Any

from tensorstep.cli.opening import learn_graph, opened
from tensorstep.cli.output import say, say_json
from tensorstep.graph.model import shape_text
from tensorstep.graph.pipeline import Pipeline, read_pipelines
from tensorstep.queries.text import count_text, property_rows
from tensorstep.session.session import Session
from tensorstep.session.state import Command
from tensorstep.wire.launch import Capability, Launch, steps_text

_GRAPHS_LISTED = 12


def show_info(launch: Launch, as_json: bool) -> None:
    with opened(launch) as session:
        learn_graph(session)
        report = _report(session)
    if as_json:
        say_json(report)
        return
    say(f"Format: {report['format']}")
    for name, value in property_rows(report["properties"]):
        say(f"{name:.60}: {' '.join(value.split()):.200}")
    if report["steps"] is not None:
        say(f"Steps: {report['steps']:,}")
    if len(report["ranks"]) > 1:
        say(f"Ranks: {', '.join(map(str, report['ranks']))}")
    for graph in report["graphs"][:_GRAPHS_LISTED]:
        counts = (
            count_text(graph["ops"], "op"),
            count_text(graph["weights"], "weight"),
            count_text(graph["constants"], "constant"),
        )
        say(
            f"{'Graph' if graph['kind'] == 'main' else graph['kind'].capitalize()} {graph['name']}: {', '.join(counts)}"
        )
        for side in ("input", "output"):
            for each in graph[f"{side}s"]:
                say(f"  {side:<7}{each['name']}: {each['dtype'] or '?'} [{shape_text(each['shape'])}]")
        if graph["steps"] is not None:
            say(f"  steps  {steps_text(graph['steps']) or 'none'}")
        say("  ops    " + ", ".join(f"{op} {count:,}" for op, count in graph["op_types"].items()))
    if unlisted := len(report["graphs"][_GRAPHS_LISTED:]):
        say(f"There are {unlisted:,} more graphs; --json lists them all.")
    for pipeline in read_pipelines(session.info.pipeline):
        say(f"Data pipeline{' ' * bool(pipeline.name)}{pipeline.name}: {_pipeline_text(pipeline)}")
    for note in report["notes"]:
        say(note)


def _report(session: Session) -> dict[str, Any]:
    program = session.program
    graphs: list[dict[str, Any]] = [
        {
            "name": graph.declared or graph.name,
            "kind": graph.kind,
            "ops": counts.total(),
            "op_types": dict(counts.most_common()),
            "weights": 0,
            "constants": 0,
            "inputs": [],
            "outputs": [],
            "steps": None,
        }
        for graph, counts in zip(program.graphs, program.op_types())
    ]
    for graph, steps in zip(graphs, session.info.graph_steps):
        graph["steps"] = steps
    for node in program.nodes:
        if node.kind in ("weight", "constant"):
            graphs[node.graph][f"{node.kind}s"] += 1
        elif node.kind != "op":
            graphs[node.graph][f"{node.kind}s"] += [
                spec._replace(name=spec.name or node.name)._asdict() for spec in node.outputs
            ]
    return {
        "format": session.info.format,
        "graphs": graphs,
        "pipeline": _stages(read_pipelines(session.info.pipeline)) or None,
        "steps": session.info.steps,
        "properties": session.info.properties,
        "notes": session.info.notes + _refusal(session),
        "ranks": session.ranks or [session.rank],
    }


def _refusal(session: Session) -> list[str]:
    can_tell = session.info.can(Capability.EXAMINE) and session.can(Command.RUN)
    refusal = session.call("examine")["refusal"] if can_tell else ""
    return [refusal] * bool(refusal)


def _stages(pipelines: list[Pipeline]) -> list[dict[str, Any]]:
    """Sources first. `inputs` are positions in this list."""
    stages: list[dict[str, Any]] = []
    for pipeline in pipelines:
        first = len(stages)
        stages += [
            {
                "type": stage.type,
                "kind": stage.kind,
                "settings": stage.settings,
                "operations": [{"type": each.type, "settings": each.settings} for each in stage.operations],
                "inputs": [first + each for each in stage.inputs],
                "loader": pipeline.name or None,
            }
            for stage in pipeline.stages
        ]
    return stages


def _pipeline_text(pipeline: Pipeline) -> str:
    """Branches that join stand in brackets: (A → Map[B] | C) → Zip."""
    texts: dict[int, str] = {}
    for index, stage in enumerate(pipeline.stages):
        operations = ", ".join(each.type for each in stage.operations)
        text = f"{stage.type}[{operations}]" if operations else stage.type
        if branches := " | ".join(map(texts.pop, stage.inputs)):
            text = f"({branches}) → {text}" if len(stage.inputs) > 1 else f"{branches} → {text}"
        texts[index] = text
    return texts.popitem()[1]
