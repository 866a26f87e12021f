"""An origin says why it happened, names the line to change, and gives advice that fits."""

import ast
import os
from pathlib import Path

import pytest

from support import case, report
from tensorstep.api import Run

pytest.importorskip("torch")

FAULTS = Path(__file__).with_name("faults.py")
# The start of the headline, words of the reasons, and words of the advice or None for no advice.
EXPECTED = {
    "equal_pair": (
        "Inf in the gradient of sqrt",
        ["infinite at 0, and `squared` is 0 in row 1", "`diff` is all zero", "`u` and `v` are equal"],
        "(squared + 1e-12).sqrt()",
    ),
    "constant_row": ("Inf in a division", ["`spread` is 0 in row 1", "`x` is all 7"], "spread + 1e-12"),
    "zero_through_views": ("Inf in a division", ["is 0 at [0, 2]", "sets it to 0"], "1e-12"),
    "overwritten_afterwards": ("Inf in a division", ["`second` is 0 at [1, 0]"], "second + 1e-12"),
    "earlier_record": ("Inf in a division", ["`shifted` is 0", "exactly 3"], "1e-12"),
    "earlier_pass": ("Inf in a division", ["exactly 3"], "1e-12"),
    "field_of_a_loader": ("Inf in a division", ["`x` is all 0.5"], "1e-12"),
    "ignored_labels": ("NaN in cross_entropy", ["every label is −100"], "at least one label"),
    "counted_labels": ("NaN in a division", ["not −100, and there are none"], "at least one label"),
    "masked_row": ("NaN in softmax", ["row [1, :] is masked entirely"], "unmasked"),
    "deviation_of_one": ("NaN in std", ["single element"], "correction=0"),
    "empty_selection": ("NaN in mean", ["empty", "selects no elements"], "skip"),
    "short_ctc_input": ("Inf in ctc_loss", ["needs 3 frames", "has 2"], "zero_infinity"),
    "unused_root": ("NaN in sqrt", ["`signed` is −1.5", "where drops it"], "before sqrt"),
    "unused_logarithm": ("NaN in the gradient of log", ["where drops it"], "before log"),
    "negative_determinant": ("NaN in logdet", ["determinant of the matrix is negative"], "slogdet"),
    "negative_input": ("NaN in log", ["`scaled` is −5", "`gap` is −2.5", "subtracts 3.5 from 1"], None),
    "large_exponent": ("Inf in exp", ["too large for float32", "`logits` is 100"], "subtract the maximum"),
    "underflow": ("Inf in log", ["`chances` is 0", "softmax rounds to 0"], "log_softmax"),
    "uninitialised": ("NaN first seen in empty", ["leaves memory as it finds it"], "torch.zeros"),
    "bad_checkpoint": ("NaN in a checkpoint", ["checkpoint"], "earlier checkpoint"),
    "half_epsilon": ("NaN in Adam.step (float16)", ["eps=1e-08 is 0 in float16"], "float32"),
    "nan_rate": ("NaN in SGD.step", ["the learning rate is NaN", "changed after"], "schedule"),
    "blow_up": ("Inf in", ["has grown since step", "learning rate of SGD is 5"], "such as 0.5"),
}
# A tensor that is overwritten hides the line before it, and no line is better than a wrong one.
ENDS_EARLY = {"overwritten_afterwards"}


def root_of(name):
    text = FAULTS.read_text()
    (function,) = [each for each in ast.parse(text).body if getattr(each, "name", "") == name]
    lines = range(function.lineno, function.end_lineno + 1)
    (root,) = [line for line in lines if text.splitlines()[line - 1].endswith("# root")]
    return root


def named_lines(origin):
    return {origin["line"], *(link["line"] for link in origin["why"])}


def assert_explained(origin, name):
    headline, words, advice = EXPECTED[name]
    reasons = "\n".join(link["text"] for link in origin["why"])
    assert origin["headline"].lstrip("−").startswith(headline), origin["headline"]
    assert [each for each in words if each not in reasons] == [], reasons
    assert 1 <= len(origin["why"]) <= 5
    assert name in ENDS_EARLY or root_of(name) in named_lines(origin), origin["why"]
    assert advice in origin["advice"] if advice else origin["advice"] is None


def origins(names, *options, **environment):
    """The first origin of each fault, from one run of them all."""
    _, found = report(
        "check", FAULTS, "--keep-going", *options, "--", *names, env={**os.environ, **environment}
    )
    assert [note for note in found["notes"] if "could not be worked out" in note] == []
    return {frame["function"]: origin for origin in reversed(found["origins"]) for frame in origin["stack"]}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return tmp_path_factory.mktemp("why") / "run.tstep"


@pytest.fixture(scope="module")
def traced(recording):
    return origins(EXPECTED, "--stats", "light", "--record", recording)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_mechanism_has_its_reason_its_line_and_its_advice(traced, name):
    assert_explained(traced[name], name)


@pytest.mark.parametrize("name", ["equal_pair", "half_epsilon", "blow_up"])
def test_the_reasons_are_the_same_after_a_replay(name):
    assert_explained(origins([name], "--guard")[name], name)


def test_the_reasons_are_the_same_where_ops_are_reported_late():
    names = ["equal_pair", "constant_row", "ignored_labels", "negative_determinant"]
    found = origins(names, TENSORSTEP_BATCH_ON_CPU="1")
    for name in names:
        assert_explained(found[name], name)


def test_a_recording_keeps_the_reasons_and_the_frames_of_libraries(traced, recording):
    live = traced["ignored_labels"]
    functions = [frame["function"] for frame in live["stack"]]
    assert functions == ["cross_entropy", "ignored_labels", "train", "main", "<module>"]
    assert live in report("check", recording)[1]["origins"]
    with Run(recording) as run:
        assert [(each.text, each.line) for each in run.origin.why] == [
            (each["text"], each["line"]) for each in traced["equal_pair"]["why"]
        ]


def test_a_model_is_explained_by_the_names_of_its_tensors():
    _, found = report("check", case("onnx/rms16.onnx"), "--inputs", case("onnx/x.npy"))
    assert "too large for float16" in found["origin"]["why"][0]["text"]
    assert "float32" in found["origin"]["advice"]
