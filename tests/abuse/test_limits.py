"""Past a stated limit comes a quick refusal, under a cap on memory and time."""

import itertools
import re

import psutil
import pytest
from PySide6.QtWidgets import QLabel

from abuse import oversized
from abuse.confined import MEMORY, confined
from abuse.damage import SCALE
from support import ROOT
from tensorstep.graph import model
from tensorstep.session import watchpoint_file
from tensorstep.session.state import State
from tensorstep.targets.mindspore import pipeline, pipeline_file
from tensorstep.targets.onnx import calls, feed, plan, reader, sizes
from tensorstep.wire import channel
from window_user import User

TOO_LARGE = "would take 1,024.0 GiB, and the limit is 128 GiB"
NOT_RUN = {
    oversized.as_input: "too large to make up",
    oversized.as_initializer: "does not fit its type and shape|exceeds",
    oversized.as_sparse_initializer: f"{TOO_LARGE}|exceeds",
    oversized.by_constant_of_shape: f"vast .*{TOO_LARGE}",
    oversized.by_expand: f"vast .*{TOO_LARGE}",
    oversized.by_range: f"vast .*{TOO_LARGE}",
    oversized.by_dim: r"n cannot be \d{10}",
    oversized.by_npy_header: f"x.npy .*{TOO_LARGE}",
    oversized.by_zipped_header: f"x.npz .*{TOO_LARGE}",
    oversized.many_dimensions: "10,000 dimensions, and the limit is 32",
    oversized.recursive_functions: "f0 calls itself",
    oversized.doubling_functions: "more than 1,000,000 ops",
}
NOT_OPENED = {
    oversized.cycle: "a cycle through",
    oversized.nested_bodies: "more than 30 deep",
    oversized.many_nodes: "more than 1,000,000 nodes",
    oversized.many_outputs: "70,000 outputs, and the limit is 10,000",
}
FLATTENED = dict.fromkeys((oversized.nested_scopes, oversized.scopes_in_bodies), "")
CASES = NOT_RUN | NOT_OPENED | FLATTENED
LOOKING = {"info": [], "export": ["--expand", "all", "-o", "graph.svg"]}
SLOW_OR_ALIKE = (
    oversized.many_nodes,
    oversized.many_outputs,
    oversized.by_expand,
    oversized.by_npy_header,
    oversized.as_initializer,
    oversized.scopes_in_bodies,
)
RUNNING = {
    "check": [],
    "tensor": ["y", "-o", "y.npy"],
    "compare": [],
    "extract": ["last", "-o", "part.onnx"],
    "fuse": ["--seconds", 0.1],
}


def made(tmp_path, builder):
    (folder := tmp_path / builder.__name__).mkdir()
    return builder(folder)


@pytest.mark.timeout(120 if SCALE == 1 else 0)
@pytest.mark.long
def test_the_commands(tmp_path):
    """Each file meets one command, by turns; in a long run it meets them all."""
    wanted, turns = (
        [],
        itertools.cycle(("check", "tensor", "compare", "extract", "fuse", "check", "check", "check")),
    )
    for builder, cause in CASES.items():
        if SCALE == 1 and builder in SLOW_OR_ALIKE:
            continue
        path, *options = made(tmp_path, builder)
        for name in LOOKING | RUNNING if SCALE > 1 else [next(turns) if cause else "export"]:
            drawn = name in LOOKING and builder not in NOT_OPENED
            arguments = [name, path, *(LOOKING[name] if name in LOOKING else RUNNING[name] + options)]
            wanted.append((arguments, "" if drawn else cause))
    for (arguments, cause), (code, said) in zip(wanted, confined(tmp_path, *(each for each, _ in wanted))):
        assert re.search(cause, said), (arguments, said)
        # A plan covers the ops before a failure.
        assert (code in (2, 3)) == bool(cause) or (arguments[0], code) == ("fuse", 0), (arguments, said)


def said_by_the_window(user, path, options):
    user.open(path)
    session = user.session
    if user.window.session_model.ready and not session.info.cannot_run:
        psutil.Process(session.process.pid).rlimit(psutil.RLIMIT_AS, (MEMORY, MEMORY))
        user.press("continue")
        if "--inputs" in options:
            user.dialog().from_file.setChecked(True)
            user.dialog().path.setText(str(options["--inputs"]))
        elif options:
            user.dialog().sizes["n"].setValue(2**31 - 1)
        user.answer("OK")
        assert not session.status.busy and session.status.state is not State.DIED
    return " ".join(each.text() for each in user.window.findChildren(QLabel) if each.isVisible())


@pytest.mark.skipif(not psutil.LINUX, reason="the cap is that of Linux")
@pytest.mark.parametrize(
    "builder", CASES if SCALE > 1 else (oversized.as_sparse_initializer, oversized.cycle)
)
@pytest.mark.cold
def test_the_window(tmp_path, qtbot, builder):
    path, *options = builder(tmp_path)
    user = User(qtbot)
    try:
        assert re.search(CASES[builder], said_by_the_window(user, path, dict([options] if options else [])))
    finally:
        user.leave()


def test_the_manual_states_the_limits_of_the_code():
    rows = re.findall(r"^\| (.+?) \| (\d.*?) \|", (ROOT / "docs/limits.md").read_text("utf-8"), re.MULTILINE)

    def figures(text):
        found = re.findall(r"(\d[\d,]*\d|\d)( [MG]iB)?", text)
        return [int(each.replace(",", "")) << {"": 0, " MiB": 20, " GiB": 30}[unit] for each, unit in found]

    assert {what: figures(text) for what, text in rows} == {
        "Nodes": [model.MAX_NODES],
        "Nested scopes": [model.MAX_SCOPE_DEPTH],
        "Nested bodies of If, Loop and Scan": [reader.MAX_BODY_DEPTH],
        "Nested calls of functions and bodies": [calls.MAX_CALL_DEPTH],
        "Outputs of one ONNX op": [plan.MAX_OUTPUTS],
        "An `.onnx` file, without its external data": [reader.MAX_FILE],
        "A tensor that is computed, sparse or in an inputs file": [sizes.MAX_TENSOR_BYTES],
        "Made-up inputs, and so `--dim`": [feed.MAX_MADE_UP_VALUES, feed.MAX_MADE_UP_DIMENSIONS],
        "One message between a target and the window": [channel.MAX_FRAME],
        "A pipeline's JSON": [pipeline_file.MAX_FILE, pipeline.MAX_PARTS, pipeline.MAX_LENGTH],
        "A watchpoint file": [watchpoint_file.MAX_BYTES, watchpoint_file.MAX_WATCHPOINTS],
    }
