"""Damaged files end in a graph that can be drawn, or in one sentence."""

import json
import random
from pathlib import Path

import pytest

from abuse.damage import damaged
from drawing.geometry import draw, measure
from drawing.sample_graphs import all_open
from mindspore_views import (
    encoded,
    graph,
    graph_file,
    lineage_event,
    mindir,
    opened,
    record,
    summary_records,
    written,
)
from pipeline_files import BRANCHED
from support import case
from tensorstep.drawing.look import Look
from tensorstep.drawing.pipeline import lay_out
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.graph.outline import Outline
from tensorstep.graph.pipeline import read_pipelines
from tensorstep.recording.program_json import extend_program
from tensorstep.wire.events import INITIAL_STEP, Place

ROUNDS = 100


def real(name):
    return lambda: Path(case(f"mindspore/{name}")).read_bytes()


# The name, the valid bytes, and what wraps them after the damage, so that it gets past the records' checks.
SAMPLES = {
    "net.mindir": (mindir, bytes),
    "external.mindir": (lambda: mindir(external=("external.mindir", 0, 24)), bytes),
    "net.pb": (graph_file, bytes),
    "bare.pb": (lambda: encoded(graph()), bytes),
    "pipeline.json": (lambda: json.dumps(BRANCHED).encode(), bytes),
    "records.summary.1_MS": (lambda: b"".join([*summary_records(), record(lineage_event())]), bytes),
    "event.summary.1_MS": (lambda: encoded({4: graph()}), record),
    "event.summary.1_lineage": (lambda: encoded(lineage_event()), record),
    **{name: (real(name), bytes) for name in ("tiny.mindir", "flow.mindir", "ms_output_optimize.pb")},
}


def look_at_everything(path):
    target, program = opened(path), Program()
    extend_program(program, json.loads(json.dumps(target.program.to_json())))
    outline = Outline(program)
    for look in (Look(), Look(True, "ports")) if outline.leaves else ():
        draw(outline, all_open(outline), None, look=look)
    if pipelines := read_pipelines(json.loads(json.dumps(target.info.pipeline))):
        lay_out(pipelines, measure)
    for node in program.nodes:
        try:
            assert target.value(Place(INITIAL_STEP, node.id)).dtype != object
        except TensorstepError as error:
            assert str(error).endswith(".")


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_ends_in_a_result_or_a_sentence(tmp_path, name):
    make, wrap = SAMPLES[name]
    data, chance, results = make(), random.Random(name), 0
    rounds = ROUNDS if len(data) < 2000 else ROUNDS // 5
    for _ in range(rounds):
        try:
            look_at_everything(written(tmp_path / name, wrap(damaged(data, chance))))
            results += 1
        except TensorstepError as error:
            assert str(error).startswith(name) and str(error).endswith(".") and "\n" not in str(error)
    assert results > rounds // 20, "too little of the damage gets past the parser to test what follows"
