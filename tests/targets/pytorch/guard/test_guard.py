"""The guard finds what tracing finds, and changes nothing."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from ranks.launching import ENVIRONMENT, GUILTY_LINE, JOB, free_port
from support import case, find_node, refusal, report, run, tensorstep
from tensorstep.api import Run
from tensorstep.graph.model import Port
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch

WAYS = Path(__file__).with_name("ways.py")
KINDS = """plain accumulation autocast closure by_hand checkpoint averaged adversarial evaluated compiled_module
    compiled_in_place compiled_function"""
ON_A_DEVICE = {**os.environ, "TENSORSTEP_BATCH_ON_CPU": "1"}
LOOP = """\
import torch
from torch import nn
torch.manual_seed(0)
model = nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
"""


def write(folder, text):
    (folder / "train.py").write_text(LOOP + textwrap.dedent(text).lstrip("\n"))
    return folder / "train.py"


def checked(*arguments):
    """The exit code, the report, and what the script printed of its state."""
    done = tensorstep("check", "--json", *arguments)
    return (
        done.returncode,
        json.loads(done.stdout),
        [each for each in done.stderr.splitlines() if "STATE" in each],
    )


def torchrun(script):
    address = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address, script]


def plainly(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True)
    return [each for each in done.stdout.splitlines() if "STATE" in each]


@pytest.mark.parametrize(
    "way",
    KINDS.split(),
)
def test_each_way_to_train_is_unchanged_and_its_fault_is_found(way):
    # The run goes on after the replay, which must have left no trace.
    code, found, state = checked(WAYS, "--guard", "--keep-going", "--", way, 3)
    assert (code, state, found["complete"], found["notes"]) == (1, plainly(WAYS, way, 3), True, [])
    origin, updates = found["origin"], 2 if way == "adversarial" else 1
    assert (origin["step"], origin["phase"], origin["op"]) == (4 * updates - 1, "backward", "aten.div.Tensor")
    assert "slope is infinite" in WAYS.read_text().splitlines()[origin["line"] - 1]
    assert len(found["origins"]) == 1


def test_a_replay_gives_the_report_and_the_values_of_tracing(tmp_path):
    recorded = []
    for name, options in {"traced": (), "guarded": ("--guard",)}.items():
        origin = report("check", WAYS, *options, "--record", tmp_path / name, "--", "plain", 2)[1]["origin"]
        with Run(tmp_path / name) as each:
            recorded.append(
                (
                    {key: origin[key] for key in ("node", "explanation", "index", "line")},
                    each.value("drop/mul", 2),
                )
            )
    assert recorded[0][0] == recorded[1][0]
    assert np.array_equal(recorded[0][1], recorded[1][1])


SHARED = """fwd_div_by_peak fwd_masked_softmax_row fwd_exp_hidden_by_clamp bwd_sqrt_zero_distance bwd_custom_function
    data_missing_value opt_adam_fp16_eps ok_causal_mask ok_gradscaler_skips"""


@pytest.mark.parametrize("name", SHARED.split())
def test_shared_case(name):
    expected = json.loads(Path(case("pytorch/expected.json")).read_text())[f"{name}.py"]
    code, found = report("check", "--guard", case(f"pytorch/{name}.py"))
    if expected["healthy"]:
        assert (code, found["origin"]) == (0, None)
    else:
        assert [found["origin"][key] for key in ("step", "phase", "line")] == [
            expected[key] for key in ("step", "phase", "line")
        ]


@pytest.mark.parametrize(
    "name", ["evaluation_only", "worker_divides", "scaler_forward_overflow", "bare_parameter", "log_in_place"]
)
def test_own_case(name):
    script = WAYS.parents[1] / "scripts" / f"{name}.py"
    ((line, text),) = [
        each for each in enumerate(script.read_text().splitlines(), 1) if "# origin:" in each[1]
    ]
    origin = report("check", "--guard", script)[1]["origin"]
    assert [origin["step"], origin["line"]] == [int(text.partition("# origin:")[2].split()[0]), line]


@pytest.mark.parametrize("environment", [None, ON_A_DEVICE], ids=["cpu", "device"])
def test_a_bad_update_is_explained(tmp_path, environment):
    loop = """
        for step in range(4):
            optimizer.param_groups[0]["lr"] = float("nan") if step == 2 else 0.1
            model(torch.ones(2)).sum().backward()
            optimizer.step()
    """
    found = report("check", "--guard", write(tmp_path, loop), env=environment)[1]
    (origin,) = found["origins"]
    assert (origin["step"], origin["line"], origin["phase"]) == (2, 9, "optimizer")
    assert "lr is nan" in origin["explanation"]


def test_an_exception_is_replayed_to_its_op(tmp_path):
    loop = """
        for step in range(4):
            model(torch.ones(3, 2 + (step == 2))).sum().backward()
            optimizer.step()
    """
    code, found = report("check", "--guard", write(tmp_path, loop))
    assert (code, *(found["error"][key] for key in ("step", "op", "line"))) == (3, 2, "aten.addmm.default", 7)
    assert 'train.py", line 7' in found["error"]["details"]


def test_a_fault_that_does_not_come_back_blames_no_op_and_keeps_the_batch(tmp_path):
    loop = """
        luck = iter([1, 1, 0, 1, 1])
        model.register_forward_hook(lambda module, inputs, output: output / next(luck))
        for step, x in enumerate(torch.arange(8.0).view(4, 2).numpy()):
            model(torch.from_numpy(x)).sum().backward()
            optimizer.step()
    """
    code, found = report("check", "--guard", write(tmp_path, loop), "--record", tmp_path / "run.tstep")
    origin = found["origin"]
    assert (code, origin["step"], origin["op"], "did not reproduce" in origin["explanation"]) == (
        1,
        2,
        "unexplained",
        True,
    )
    with Run(tmp_path / "run.tstep") as recorded:
        assert recorded.value("kept/batch[0]", 2).tolist() == [4, 5]


def test_a_harmless_inf_in_every_step_is_replayed_in_few(tmp_path):
    (script := tmp_path / "train.py").write_text(
        textwrap.dedent("""
        import torch
        calls = []
        class Masked(torch.nn.Linear):
            def forward(self, x):
                calls.append(1)
                return super().forward(x).masked_fill(torch.tensor([True, False]), float("-inf"))
        model = Masked(2, 2)
        with torch.no_grad():
            for _ in range(100):
                model(torch.ones(2))
        print("STATE", len(calls))
        """)
    )
    code, found, (state,) = checked(script, "--guard")
    assert (code, found["steps"], state) == (0, 100, "STATE 104")


def test_guarded_steps_leave_a_history_that_thins_out(tmp_path):
    loop = """
        import json
        seen = []
        for step in range(2500):
            optimizer.zero_grad()
            loss = model(torch.ones(2)).square().sum() + 50 * (step == 2223)
            loss.backward()
            optimizer.step()
            seen.append([loss.item(), model.weight.norm().item(), model.bias.grad.norm().item()])
        json.dump(seen, open(__file__ + ".json", "w"))
    """
    assert report("check", "--guard", write(tmp_path, loop), "--record", tmp_path / "run.tstep")[0] == 0
    seen = np.array(json.loads((tmp_path / "train.py.json").read_text()))
    with Run(tmp_path / "run.tstep") as recorded:
        loss = recorded.history("loss")
        assert np.allclose(loss["mean"][:1000], seen[:1000, 0]) and len(loss["step"]) < 1700
        assert (loss["max"].max(), loss["step"][-1]) == (seen[2223, 0], 2499)
        assert set(recorded.history("learning_rate")["max"]) == {0.01}
        for column, name in enumerate(("weight.norm", "bias.grad.norm"), 1):
            norms = recorded.history(name)
            assert 30 < len(norms["step"]) < 50 and np.allclose(norms["mean"], seen[norms["step"], column])


def test_watchpoints_on_weights_gradients_and_the_loss_keep_working(tmp_path):
    loop = """
        for step in range(4):
            optimizer.zero_grad()
            model(torch.ones(2) * (1000 if step == 2 else 1)).sum().abs().backward()
            optimizer.step()
    """
    watches = [
        "gradient_too_large:max_gt=100",
        "weight_change_too_large:abs_mean_update_ratio_gt=1",
        "tensor_too_large:max_gt=100@loss",
    ]
    options = [
        write(tmp_path, loop),
        "--keep-going",
        *(part for each in watches for part in ("--watch", each)),
    ]
    guarded, traced = (
        sorted(
            (hit["step"], hit["node"], hit["actual"]) for hit in report("check", *options, *more)[1]["hits"]
        )
        for more in (["--guard"], [])
    )
    assert guarded == traced and {"loss", "weight"} <= {node for _, node, _ in guarded}


def test_the_pace_can_change_between_steps():
    with Session(Launch(str(WAYS), arguments=["plain", "-1"])) as session:
        run(session, steps=1)
        nodes = len(session.program.nodes)
        session.set_full_speed(True)
        run(session, steps=2)
        session.set_full_speed(False)
        run(session, steps=1)
        assert session.recording.history(Port(find_node(session.program, "last/addmm").id))[
            "step"
        ].tolist() == [0, 3]
        assert session.recording.history(Port(find_node(session.program, "loss").id))["step"].tolist() == [
            0,
            1,
            2,
            3,
        ]
        assert session.info.untraced == [[1, 2]]
        assert not [
            each.name for each in session.program.nodes[nodes:] if each.phase in ("forward", "backward")
        ]


def test_a_default_device_gives_no_op_another_identity(tmp_path):
    loop = """
        torch.set_default_device("cpu")
        for step in range(4):
            nn.functional.mse_loss(model(torch.ones(2)), torch.ones(2)).backward()
            optimizer.step()
    """
    with Session(Launch(str(write(tmp_path, loop)))) as session:
        for full_speed in (False, True, False):
            session.set_full_speed(full_speed)
            run(session, steps=1)
        history = session.recording.history(Port(find_node(session.program, "loss").id))
        assert history["step"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("pace", [(), ("--guard",)], ids=["traced", "guarded"])
def test_a_dropped_tensor_is_freed_at_once_even_in_the_first_step(tmp_path, pace):
    loop = """
        import gc, weakref
        gc.disable()
        def forward():
            dropped = model(torch.ones(2)).relu()
            return weakref.ref(dropped)
        print("STATE", forward()())
    """
    assert checked(write(tmp_path, loop), *pace)[2] == ["STATE None"]


def test_from_step_watches_nothing_before_it():
    assert report("check", WAYS, "--from-step", 2, "--", "plain", 2)[1]["origin"]["step"] == 2
    code, found = report("check", WAYS, "--from-step", 3, "--steps", 3, "--", "plain", 2)
    assert (code, found["origin"], found["complete"]) == (0, None, True)
    assert "not a script" in refusal("check", "demo", "--guard")


def test_ddp_names_the_rank_that_made_it():
    code, found = report(
        "check", "--guard", "--", *torchrun(JOB), env={**os.environ, **ENVIRONMENT, "FAULT": "nan"}
    )
    assert (code, [(each["rank"], each["step"], each["line"]) for each in found["origins"]]) == (
        1,
        [(1, 2, GUILTY_LINE)],
    )


def test_a_block_can_be_guarded(tmp_path):
    loop = """
        from tensorstep.api import watch
        with watch(guard=True) as run:
            for step in range(4):
                optimizer.zero_grad()
                (model(torch.ones(2)) * (2 - step)).abs().sqrt().sum().backward()
                optimizer.step()
        left = torch._C._len_torch_function_stack() + torch._C._len_torch_dispatch_stack()
        print("STATE", run.origin.step, run.origin.line, model.weight.isfinite().all().item(), left)
    """
    assert plainly(write(tmp_path, loop)) == ["STATE 2 10 True 0"]


def test_a_sharded_model_is_replayed_by_all_ranks(tmp_path):
    loop = """
        import torch.distributed as dist
        from torch.distributed.fsdp import fully_shard
        dist.init_process_group("gloo")
        fully_shard(model, mesh=dist.init_device_mesh("cpu", (2,)))
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(4):
            optimizer.zero_grad()
            x = torch.ones(2) - 2 * (step == 2 and dist.get_rank() == 1)
            model(x.log()).square().sum().backward()
            optimizer.step()
    """
    code, found = report(
        "check", "--guard", "--", *torchrun(write(tmp_path, loop)), env={**os.environ, **ENVIRONMENT}
    )
    assert (code, [(each["rank"], each["step"], each["line"]) for each in found["origins"]]) == (
        1,
        [(1, 2, 14)],
    )
