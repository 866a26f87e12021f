"""How many of the onnx package's operator cases give their expected outputs when stepped op by op.

Each case is written out as a model and a test data set, and opened and run as a target, under the real agent.
"""

import argparse
import queue
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tensorstep.agent.agent import Agent
from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.reporter import RUNS_ON
from tensorstep.targets.onnx.target import OnnxTarget
from tensorstep.watch.stats import portable
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

GOAL = 2100


class Paused(BaseException):
    pass


class OneStep:
    """Stands in for the connection: asks for one step, and ends the agent when that is over."""

    def __init__(self):
        self.commands = queue.SimpleQueue()
        self.errors = []

    def send(self, message, payload=b""):
        self.errors += [
            each["explanation"]
            for each in message.get("findings", ())
            if each["kind"] in ("error", "refused")
        ]
        if message.get("reason") == "opened":
            self.commands.put({"type": "run", "steps": 1, "keep_going": True})
        elif "state" in message:
            raise Paused


def write(case, folder):
    onnx.save(case.model, folder / "model.onnx")
    (folder / "data").mkdir()
    for index, (info, value) in enumerate(zip(case.model.graph.input, case.data_sets[0][0])):
        kind = info.type.WhichOneof("value")
        if kind == "optional_type":
            value = numpy_helper.from_optional(value)
        elif kind == "sequence_type":
            value = numpy_helper.from_list(value)
        elif not isinstance(value, onnx.TensorProto):
            value = numpy_helper.from_array(np.asarray(value))
        (folder / "data" / f"input_{index}.pb").write_bytes(value.SerializeToString())


def check(actual, expected, case):
    if isinstance(expected, list) or expected is None:
        assert (actual is None) == (expected is None) and len(actual or ()) == len(expected or ()), "length"
        for pair in zip(actual or (), expected or ()):
            check(*pair, case)
        return
    expected = (
        numpy_helper.to_array(expected) if isinstance(expected, onnx.TensorProto) else np.asarray(expected)
    )
    assert actual is not None and actual.shape == expected.shape, "shape"
    if expected.dtype.kind in "OU":
        assert (portable(actual) == portable(expected)).all(), "values"
        return
    assert actual.dtype == expected.dtype, "dtype"
    # The onnx package's own runner allows bfloat16 two units in the last place.
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    assert np.allclose(portable(actual), portable(expected), rtol, case.atol, equal_nan=True), "values"


def outcome(case):
    with tempfile.TemporaryDirectory() as name:
        write(case, folder := Path(name))
        link = OneStep()
        try:
            target = OnnxTarget(
                Launch(
                    str(folder / "model.onnx"),
                    str(folder / "data") if case.model.graph.input else None,
                    threads=1,
                )
            )
            Agent(link, SimpleNamespace(commands=link.commands), target).serve()
        except TensorstepError as error:
            return "refused", str(error)
        except Paused:
            pass
    if link.errors:
        return "failed", link.errors[0]
    try:
        for node, expected in zip(target.model.main.outputs, case.data_sets[0][1]):
            check(target.value(Place(0, node.id)), expected, case)
    except AssertionError as error:
        return "wrong", str(error)
    return "passed on onnx.reference" if any(
        RUNS_ON in node.attributes for node in target.program.nodes
    ) else "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="", help="only the cases with this in their name")
    part, counts = parser.parse_args().part, Counter()
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases(None) if part in case.name]
    for case in cases:
        result, detail = outcome(case)
        counts[result] += 1
        if detail:
            print(f"{case.name}: {result}: {detail[:200]}", flush=True)
    passed = counts["passed"] + counts["passed on onnx.reference"]
    print(f"{passed:,} of {len(cases):,} cases pass (goal {GOAL:,}): {dict(counts)}")


if __name__ == "__main__":
    main()
