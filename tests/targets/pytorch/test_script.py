"""How a script runs, and the graph that is learnt from it."""

import gzip
import json
import textwrap

import numpy as np
import pytest

from support import find_node, refusal, report, run
from tensorstep.graph.model import Port
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

BRANCHING = """
    import numpy as np
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.frozen, self.twice, self.odd = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4), nn.Linear(4, 4)
            self.norm, self.head = nn.BatchNorm1d(4), nn.Linear(4, 1)

        def forward(self, x, odd):
            x = self.twice(self.twice(self.norm(self.frozen(x))).tanh())
            return self.head(self.odd(x) if odd else x)

    net = torch.compile(Net())
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for step in range(4):
        optimizer.zero_grad()
        for _ in range(2):
            net(torch.randn(3, 4), step % 2).mean().backward()
        optimizer.step()
    np.savez(__file__ + ".npz", weight=net.head.weight.detach(), gradient=net.head.weight.grad)
    net.eval()
    with torch.no_grad():
        net(torch.randn(3, 4), False)
"""


def write(folder, text):
    (folder / "train.py").write_text(textwrap.dedent(text))
    return str(folder / "train.py")


def test_the_graph_has_real_names_and_holds_from_step_to_step(tmp_path):
    script = write(tmp_path, BRANCHING)
    with Session(Launch(script)) as session:
        run(session, steps=2)
        program, recording, known = session.program, session.recording, len(session.program.nodes)
        head = find_node(program, "head/addmm")
        assert program.nodes[head.inputs[1].node].name == "odd/addmm"
        run(session, steps=1)
        assert program.nodes[find_node(program, "head/addmm").inputs[1].node].name == "twice/addmm#2"
        assert len(program.nodes) == known
        assert (run(session).state, session.status.begun) == (State.FINISHED, 4)
        assert recording.history(Port(head.id))["step"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
        roles = {
            name: (find_node(program, name).role, find_node(program, name).trainable)
            for name in ("frozen.weight", "head.weight", "head.weight.grad", "norm.running_mean")
        }
        assert list(roles.values()) == [
            ("weight", False),
            ("weight", True),
            ("gradient", False),
            ("buffer", False),
        ]
        assert {node.phase for node in program.nodes} == {"data", "forward", "backward", "optimizer"}
        assert find_node(program, "Gradients/head/AddmmBackward0.mm").forward == head.id
        assert find_node(program, "evaluation/head/addmm").stack[0].function == "forward"
        saved = np.load(script + ".npz")
        assert np.array_equal(session.value(Place(3, find_node(program, "head.weight").id)), saved["weight"])
        gradient = Place(3, find_node(program, "head.weight.grad").id, 0, 1)
        assert np.array_equal(session.value(gradient), saved["gradient"])
        assert ["torch.compile" in each.explanation for each in recording.findings("notice")] == [True]


@pytest.mark.cold
def test_no_tensor_is_taken_for_a_parameter_of_a_model_that_is_gone(tmp_path):
    text = """
        import gc, torch

        torch.optim.SGD([torch.ones(1)])  # the first one imports a lot
        gc.freeze()
        for fold in range(30):
            model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(4)))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for _ in range(fold % 2):
                model(torch.ones(2)).sum().backward()
                optimizer.step()
            del model, optimizer
            gc.collect()
            sum([torch.ones(2, requires_grad=True) * 2 for _ in range(20)])
    """
    with Session(Launch(write(tmp_path, text))) as session:
        run(session)
        assert {node.label for node in session.program.nodes if node.kind == "weight"} == {"weight", "bias"}


def test_it_runs_as_under_python_and_its_files_end_whole(tmp_path):
    (tmp_path / "beside.py").write_text("NAME = 'beside'")
    script = write(
        tmp_path,
        """
        import atexit, gzip, json, os, sys
        import beside
        log = gzip.open(__file__ + ".gz", "wt")
        json.dump([__name__, sys.argv, sys.path[0], os.getcwd(), "torch" in sys.modules, beside.NAME], log)
        atexit.register(log.write, " ")
        sys.exit(0)
        """,
    )
    with Session(Launch(script, arguments=["--lr", "0.1"])) as session:
        assert run(session).state is State.FINISHED
    text = gzip.decompress((tmp_path / "train.py.gz").read_bytes()).decode()
    expected = ["__main__", [script, "--lr", "0.1"], str(tmp_path), str(tmp_path.cwd()), False, "beside"]
    assert (json.loads(text), text[-1]) == (expected, " ")


@pytest.mark.parametrize(
    ("statement", "op", "shapes"),
    [
        ("torch.nn.Linear(5, 2)(x)", "aten.addmm.default", "float32 [3×4], float32 [5×2]"),
        (
            "torch.nn.functional.cross_entropy(x, torch.ones(2).long())",
            "cross_entropy",
            "float32 [3×4], int64 [2]",
        ),
    ],
)
def test_an_exception_names_the_op_and_its_shapes(tmp_path, statement, op, shapes):
    caught = "try:\n    x @ x\nexcept RuntimeError:\n    pass"
    code, found = report(
        "check", write(tmp_path, f"import torch\nx = torch.ones(3, 4)\n{caught}\n{statement}\n")
    )
    error = found["error"]
    assert (code, error["op"], error["line"]) == (3, op, 7)
    assert shapes in error["message"]
    assert statement in error["details"]
    assert "tensorstep/targets" not in error["details"]


def test_a_script_that_is_not_python_is_refused(tmp_path):
    assert "line 2" in refusal("check", write(tmp_path, "\nfor x in"))
