"""Survey a model, calibrate, search, and prove the best groups."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tensorstep.analysis.fusion.calibration import Calibration, Sample, groups_to_time
from tensorstep.analysis.fusion.cost_model import CostModel, OwnModel, Predictor
from tensorstep.analysis.fusion.features import MAX_OPS, Describer, GroupFeatures
from tensorstep.analysis.fusion.op_kinds import CATEGORY_OF
from tensorstep.analysis.fusion.outcome import Chain, Group, LeftOut, Outcome
from tensorstep.analysis.fusion.search import search
from tensorstep.analysis.fusion.survey import Survey
from tensorstep.analysis.jobs import Progress, quiet, run_job
from tensorstep.analysis.task import Task
from tensorstep.errors import TensorstepError
from tensorstep.graph.subgraph import Subgraph
from tensorstep.queries.text import count_text
from tensorstep.wire.launch import Capability, Launch
from tensorstep.wire.timing import Timing

DEFAULT_BEAM, MAX_BEAM = 4, 256
FULL_SECONDS, SHORT_SECONDS = 60.0, 8.0
_PROOF_SECONDS = 6.0
_CALIBRATION_ROUNDS, _PROOF_ROUNDS = 6, 16
_STREAMING = ("elementwise", "broadcast", "reduce", "complex")


class Planner(Task):
    """Plans fusion for one model, and times groups in a target process of its own.

    Call `prepare` first. All but `cancel` block, so the window calls them on a worker thread.
    """

    def __init__(self, launch: Launch, predictor: Predictor | None = None) -> None:
        super().__init__()
        self._launch, self._predictor = replace(launch, full_stats=False, keep_recent=False), predictor
        self.timed: list[Sample] = []
        """The calibration's groups, and those that were proved."""

    def prepare(self, progress: Progress = quiet, calibration_seconds: float | None = None) -> None:
        """Without `calibration_seconds`, it calibrates briefly, and only if the model has op types that are new."""
        self._folder, self._session = self.scratch(), self.open(self._launch)
        if not self._session.info.can(Capability.PLAN_FUSION):
            raise TensorstepError(
                f"Fusion is planned for .onnx models, and {self._launch.target} is not one."
            )
        self.survey = Survey(self._session.program, self._job("survey", progress))
        self.describer = Describer(self.survey)
        self._ops = [op for op in self.survey.graph.ops if not self.survey.objection(op)]
        self.model: CostModel | OwnModel
        if self._predictor is not None:
            self.model = OwnModel(self._predictor, self.describer)
        else:
            self.timed = self._calibrated(progress, calibration_seconds)
            progress(1.0, "Training the cost model")
            self.model = CostModel(self.timed, self.describer)

    def plan(self, beam: int = DEFAULT_BEAM, progress: Progress = quiet, prove: bool = True) -> Outcome:
        if not (isinstance(beam, int) and 1 <= beam <= MAX_BEAM):
            raise TensorstepError(f"The beam's width must be from 1 to {MAX_BEAM}, not {beam!r}.")

        def searching(doing: str, share: float) -> None:
            self.check_cancelled()
            progress(share, doing)

        scorer = partial(self.scores, self.model.savings)
        found = search(self.survey.graph, self._ops, scorer, beam, MAX_OPS, partial(searching, "Searching"))
        subgraphs = list(dict.fromkeys(group for plan in found for group, _ in plan.groups))
        groups = dict(zip(subgraphs, self._groups(subgraphs)))
        if prove:
            self._prove(groups, progress)
        plans = [
            sorted((groups[each] for each, _ in plan.groups), key=lambda each: -each.predicted_gain)
            for plan in found
        ]
        chains = self._chains(partial(searching, "Looking for chains that stay unfused"))
        return Outcome(self._session.program, plans, chains, self._left_out(), self.survey.notes)

    def score(self, nodes: Iterable[int], progress: Progress = quiet) -> Group:
        """Predict and measure a user's selection. Weights and shape arithmetic in it are passed over."""
        graph = self.survey.graph
        group = graph.subgraph(op for op in nodes if op in graph.uses and op not in self.survey.shape_ops)
        if not group.ops:
            raise TensorstepError("The selection holds no op of the main graph.")
        if not group.is_valid:
            between = next(graph.nodes[op].name for op in group.completed().ops if op not in group)
            raise TensorstepError(
                f"The selection cannot be one kernel: a path leaves it through {between} and comes back."
            )
        if reason := self.describer.misfit(group):
            raise TensorstepError(f"The selection stays unfused: {reason}.")
        groups = {group: self._groups([group])[0]}
        self._prove(groups, progress)
        return groups[group]

    def time(
        self, groups: Sequence[Subgraph], rounds: int, seconds: float, progress: Progress, doing: str
    ) -> dict[Subgraph, Sample]:
        ops = [each.ops for each in groups]
        answer = self._job("time_groups", progress, groups=ops, rounds=rounds, seconds=seconds, doing=doing)
        return {
            group: Sample(
                self.describer.features(group),
                Timing(*timing),
                self.survey.rewritten_at.get(group.ops[0]) == group,
            )
            for group, timing in zip(groups, answer["timings"])
            if timing is not None
        }

    def _job(self, job: str, progress: Progress, **arguments: Any) -> dict[str, Any]:
        with self.noticing_death(self._session):
            return run_job(self._session, job, progress, folder=str(self._folder), **arguments)

    def _calibrated(self, progress: Progress, seconds: float | None) -> list[Sample]:
        known = Calibration.load(self.survey.machine)
        op_types = {self.survey.program.nodes[op].op for op in self._ops}
        if seconds is not None or not op_types <= known.op_types:
            timed = self.time(
                groups_to_time(self.describer, known),
                _CALIBRATION_ROUNDS,
                seconds or SHORT_SECONDS,
                progress,
                "Calibrating",
            )
            self.survey.notes.append(f"Calibrated on {count_text(len(timed), 'group')} of this model.")
            self.survey.notes += filter(None, [known.add(list(timed.values()), op_types)])
        return list(known.samples.values())

    def scores(
        self, worth: Callable[[Sequence[Subgraph]], Sequence[float]], groups: Sequence[Subgraph]
    ) -> list[float | None]:
        fitting = [group for group in groups if not self.describer.misfit(group)]
        scores = dict(zip(fitting, worth(fitting)))
        return [scores.get(group) for group in groups]

    def _groups(self, subgraphs: list[Subgraph]) -> list[Group]:
        groups = []
        for each, gain, unfused in zip(
            subgraphs, self.model.savings(subgraphs), self.model.unfused(subgraphs)
        ):
            inside = [sum(op in each for op in whole.ops) for whole in self.survey.touched(each)]
            already = "yes" if inside == [len(each)] else "partly" if max(inside, default=0) > 1 else "no"
            groups.append(Group(each.ops, self.describer.features(each).op_types, gain, unfused, already))
        return groups

    def _prove(self, groups: dict[Subgraph, Group], progress: Progress) -> None:
        """The best first, and one of each kind before its copies."""
        copies, turn = Counter[GroupFeatures](), {}
        for each in sorted(groups, key=lambda each: -groups[each].predicted_gain):
            turn[each] = copies[features := self.describer.features(each)]
            copies[features] += 1
        order = sorted(turn, key=turn.__getitem__)
        timed = self.time(order, _PROOF_ROUNDS, _PROOF_SECONDS, progress, "Measuring the best groups")
        for each, sample in timed.items():
            groups[each].timing = sample.timing
        self.timed += timed.values()
        if self._predictor is None:  # these timings are the more careful ones
            Calibration.load(self.survey.machine).add(
                [each for each in timed.values() if each.is_steady], set()
            )

    def _chains(self, progress: Callable[[float], object]) -> list[Chain]:
        def saved_bytes(groups: Sequence[Subgraph]) -> list[float]:
            return [each.unfused_bytes - each.boundary_bytes for each in map(self.describer.features, groups)]

        nodes = self.survey.program.nodes
        ops = [
            op
            for op in self._ops
            if op not in self.survey.rewritten_at and CATEGORY_OF[nodes[op].op] in _STREAMING
        ]
        (best,) = search(self.survey.graph, ops, partial(self.scores, saved_bytes), 1, MAX_OPS, progress)
        chains = [
            Chain(each.ops, self.describer.features(each).op_types, int(saved)) for each, saved in best.groups
        ]
        return sorted(chains, key=lambda each: -each.saved_bytes)

    def _left_out(self) -> list[LeftOut]:
        survey, unknown = self.survey, defaultdict(list)
        for op in survey.graph.ops:
            if survey.program.nodes[op].op not in CATEGORY_OF and op not in survey.shape_ops:
                unknown[survey.objection(op)].append(op)
        misfits = [
            LeftOut(each.ops, reason) for each in survey.rewritten if (reason := self.describer.misfit(each))
        ]
        return misfits + [LeftOut(tuple(ops), reason) for reason, ops in unknown.items()]
