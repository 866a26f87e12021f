"""Say once what a dump lacks, and which watchpoints that leaves blind."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tensorstep.graph.model import Node
from tensorstep.targets.mindspore.dump.tensors import DumpAdapter, Summary
from tensorstep.watch.conditions import RANGE_END, RANGE_START
from tensorstep.watch.watchpoint import Watchpoint

_MOST_TOLD = 50


class MissingData:
    """Tells the user once of each kind of data that a dump lacks."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self._told: set[object] = set()
        self._files = 0

    def damaged(self, text: str) -> None:
        if text not in self._told and self._files <= _MOST_TOLD:
            self._files += 1
            too_many = f"More than {_MOST_TOLD} files are damaged or left out, and the rest go unnamed."
            self.once(text, text if self._files <= _MOST_TOLD else too_many)

    def once(self, topic: object, text: str) -> None:
        if topic not in self._told:
            self._told.add(topic)
            self.say(text)

    def lacks_ops(self, graph: str, step: int, lacking: Sequence[Node], total: int) -> None:
        self.once(
            ("ops", graph),
            f"In step {step:,} the dump lacks the results of {len(lacking):,} of the {total:,} ops of {graph}, "
            f"such as {lacking[0].name}. What it lacks is not checked.",
        )

    def no_initial_value(self, weight: Node, watching: Sequence[Watchpoint]) -> None:
        if any(each.condition.initial_only for each in watching):
            self.once(
                "initial",
                f"The initial value of weights such as {weight.name} could not be checked: that takes a dump "
                'of iteration 0 with the ops\' inputs ("input_output": 0).',
            )

    def no_values(self) -> None:
        self.once(
            "statistics",
            "statistic.csv holds statistics without values, so there are no tensors to view, no weight changes, "
            "and no position of a NaN.",
        )

    def only_statistics(self, node: Node, summary: Summary, watching: Sequence[Watchpoint]) -> None:
        self.no_values()
        if not summary.counts_faults:
            self.once(
                "faults",
                "statistic.csv does not count NaN and Inf: they are told from its Max, Min, Avg and L2Norm, "
                "and a count of 1 means at least 1.",
            )
        if not summary.counts_zeros:
            self.once("zeros", "statistic.csv does not count zeros, so a count of 0 may stand for any.")
        for each in watching:
            if _is_blind(each, summary):
                self.once(
                    ("watchpoint", each.id),
                    f"'{each.summary}' could not be checked on tensors such as that of {node.name}: "
                    "statistic.csv does not tell.",
                )


def _is_blind(watchpoint: Watchpoint, summary: Summary) -> bool:
    parameter, stats = watchpoint.parameter, summary.stats
    if parameter is None or not stats.size or not stats.finite:
        return False
    if parameter.measure is None:
        start, end = watchpoint.parameters[RANGE_START], watchpoint.parameters[RANGE_END]
        return math.isnan(DumpAdapter().count_in_range(summary, start, end))
    if parameter.name == "zero_percentage_ge" and not summary.counts_zeros:
        return watchpoint.threshold != 100 or math.isnan(stats.min)
    return math.isnan(parameter.measure(stats)) or math.isnan(stats.min)
