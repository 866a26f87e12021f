"""`tensorstep repair`."""

from __future__ import annotations

from pathlib import Path

from tensorstep.analysis.repair.repairer import Repairer, checked_goal
from tensorstep.cli.output import Exit, say, say_json
from tensorstep.cli.progress import progress_bar
from tensorstep.wire.launch import Launch


def run_repair(a: Launch, b: str, inputs: list[str], output: Path, goal: float, as_json: bool) -> int:
    checked_goal(goal)
    with Repairer(a, b, inputs) as repairer, progress_bar() as progress:
        repairer.check_output(output)
        repairer.begin(progress)
        saved = repairer.save(repairer.search(goal, progress).ops, output)
    before, verdict = repairer.attempts[0], repairer.verdict(saved, goal)
    if as_json:
        say_json(
            {
                "restored": saved.restored,
                "exclude": saved.exclude,
                "error_before": before.plain_error,
                "error_after": saved.plain_error,
                "worst_error_before": before.error,
                "worst_error_after": saved.error,
                "bytes_before": before.size,
                "bytes_after": saved.size,
                "output": str(output),
                "verdict": verdict,
                "notes": repairer.notes,
            }
        )
    else:
        say(verdict)
        say(f"Wrote {output}, and measured it in plain ONNX Runtime.")
        if saved.exclude:
            say(f"For nodes_to_exclude or node_block_list: {saved.exclude!r}")
        for note in repairer.notes:
            say(note)
    return Exit.NOTHING_FOUND if saved.error <= goal else Exit.FINDING
