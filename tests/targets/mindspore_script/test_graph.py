"""What a live MindSpore script shows of itself."""

from support import ROOT, mindspore_python, report, run
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch

SCRIPTS = ROOT / "tests/targets/mindspore_script/scripts"


def opened(name):
    return Session(Launch(str(SCRIPTS / name), python=mindspore_python()))


def test_cells_parameters_and_the_pipeline_have_their_names():
    with opened("bad_model_train.py") as session:
        run(session, steps=2)
        nodes, stage = session.program.nodes, session.info.pipeline
    weights = {"features.0.weight", "head.weight", "head.bias"}
    assert {each.name for each in nodes if each.role == "weight"} == weights
    assert {each.name for each in nodes if each.role == "gradient"} == {f"{each}.grad" for each in weights}
    assert {"features/0/Conv2D", "Gradients/features/2/MaxPoolGrad"} <= {each.path for each in nodes}
    stages = [stage["type"], stage["inputs"][0]["type"], stage["inputs"][0]["inputs"][0]["type"]]
    assert stages == ["Batch", "Map", "NumpySlices"]


def test_views_and_gradients_keep_their_edges():
    with opened("ok_masks.py") as session:
        run(session, steps=3)
        nodes = session.program.nodes
    assert [each.outputs[0].shape for each in nodes if each.kind == "input"] == [(2, 5), (5, 5), (1,)]
    assert all(each.inputs[0] for each in nodes if each.role == "gradient")
    assert {each.phase for each in nodes if each.op == "AddN"} == {"optimizer"}


def test_compiled_code_gets_a_notice():
    for name, words in (("bad_jit.py", "ms.jit"), ("bad_graph_mode.py", "graph mode")):
        (note,) = report("check", SCRIPTS / name, "--python", mindspore_python())[1]["notes"]
        assert words in note and "PyNative" in note
