"""How well the fusion planner predicts on models it was not calibrated on, how well it searches, and how it scales."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from common import model_path, report
from scipy.stats import spearmanr

sys.path.insert(0, str(Path(__file__).parents[1]))

from fusion_graphs import best_possible, blocks, random_case
from tensorstep.analysis.fusion.calibration import groups_to_time
from tensorstep.analysis.fusion.cost_model import CostModel
from tensorstep.analysis.fusion.features import MAX_OPS
from tensorstep.analysis.fusion.planner import Planner
from tensorstep.analysis.fusion.search import chain_order, search
from tensorstep.analysis.jobs import quiet
from tensorstep.wire.launch import Launch

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


def launches():
    sizes = {"batch_size": 4, "sequence_length": 128}
    yield "MiniLM", Launch(model_path("MiniLM"), dims=sizes, threads=1)
    yield "Piper", Launch(model_path("Piper"), dims={"batch_size": 1, "phonemes": 64}, threads=1)
    for name in ("resnet50", "inception_v2", "shufflenet", "squeezenet"):
        yield name, Launch(str(LIGHT / f"light_{name}.onnx"), threads=1)


def correlations(rows):
    """Each row: measured, predicted and plain time, then the same for the gain, then whether it is beyond noise."""
    rows = np.array(rows)
    fused = rows[~np.isnan(rows[:, 3])]
    parts = ((rows, 0), (fused, 3), (fused[fused[:, 6] > 0], 3))
    found = ((*spearmanr(part[:, at : at + 3])[0][0, 1:], len(part)) for part, at in parts if len(part) > 2)
    return "   ".join("{:5.2f} / {:5.2f} ({:4})".format(*each) for each in found)


def held_out(planners, seconds):
    timed = {
        name: each.time(groups_to_time(each.describer), 10, seconds, quiet, "")
        for name, each in planners.items()
    }
    print(
        "Rank correlation, trees / plain (groups): of times, of gains, of gains beyond noise. Goal for times: 0.9"
    )
    everything = []
    for name, planner in planners.items():
        training = [sample for other in timed if other != name for sample in timed[other].values()]
        seen = {each.features for each in training}
        groups = [group for group, sample in timed[name].items() if sample.features not in seen]
        planner.model = CostModel(training, planner.describer)
        rows = []
        for group, unfused, saving in zip(
            groups, planner.model.unfused(groups), planner.model.savings(groups)
        ):
            features, timing, _ = timed[name][group]
            gain = timing.gain if len(group) > 1 else np.nan
            traffic = features.unfused_bytes - features.boundary_bytes
            rows.append(
                (timing.unfused, unfused, features.plain_estimate, gain, saving, traffic, not timing.is_noise)
            )
        print(f"{name:14}{correlations(rows)}")
        everything += rows
    print(f"{'all':14}{correlations(everything)}")


def against_exhaustive(what, cases):
    pairs = [
        (best_possible(graph, ops, scorer), search(graph, ops, scorer, 4, MAX_OPS)[0].score)
        for graph, ops, scorer in cases
    ]
    best, found = np.array([pair for pair in pairs if pair[0] > 0]).T
    report(f"exhaustive against the beam, {what}", best.sum(), found.sum(), "", 1.02)
    print(
        f"  {(found < 0.98 * best).sum()} of {len(best)} are over 2% short; the worst has {(found / best).min():.1%}"
    )


def stretches(planners):
    for planner in planners.values():
        order = [op for op in chain_order(planner.survey.graph) if not planner.survey.objection(op)]
        for start in range(0, min(len(order), 200), 7):
            yield (
                planner.survey.graph,
                order[start : start + 11],
                partial(planner.scores, planner.model.savings),
            )


def planning_seconds(folder, count):
    with Planner(Launch(blocks(folder, count, 8, 16), threads=1)) as planner:
        start = time.perf_counter()
        planner.prepare()
        prepared = time.perf_counter()
        planner.plan(prove=False)
        return time.perf_counter() - start, time.perf_counter() - prepared


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="to time the groups of each model")
    seconds = parser.parse_args().seconds
    with ExitStack() as stack:
        os.environ["TENSORSTEP_HOME"] = folder = stack.enter_context(tempfile.TemporaryDirectory())
        # A predictor that is never asked keeps `prepare` from calibrating.
        planners = {name: stack.enter_context(Planner(launch, list)) for name, launch in launches()}
        for planner in planners.values():
            planner.prepare()
        held_out(planners, seconds)
        against_exhaustive("real", stretches(planners))
        generated = (random_case(seed, 14) for seed in range(100))
        against_exhaustive("random", ((graph, graph.ops, scorer) for graph, scorer in generated))
        _, small, large = (planning_seconds(Path(folder), count) for count in (1, 50, 500))
        report("8,000 ops against 800: survey and search", large[0], small[0], "s", 15)
        report("8,000 ops against 800: search alone", large[1], small[1], "s", 15)


if __name__ == "__main__":
    main()
