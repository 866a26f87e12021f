"""Faults whose first visible sign is far from their cause, traced and under the guard."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support import case, report, tensorstep

SCRIPTS = Path(__file__).with_name("scripts")
GUARDED = """inf_enters_batch_norm variance_cast_to_half mask_overflows_twice numpy_in_worker numpy_learning_rate
    numpy_reward missing_label_dropped_late missing_label_times_mask"""
# Named here, so that each shows as skipped where the shared folder is absent.
CAUSES = """bwd_duplicate_pair bwd_mask_after_loss data_numpy_log_spectrum fwd_all_labels_ignored
    fwd_batchnorm_stats_amp fwd_ctc_short_input fwd_divergence_learning_rate fwd_ema_cast_to_half
    fwd_fp16_left_padding fwd_logdet_sign ok_crf_forbidden_moves ok_missing_labels opt_schedule_numpy"""
EITHER_PACE = pytest.mark.parametrize("pace", [(), ("--guard",)], ids=["traced", "guarded"])
START = "import numpy as np\nimport torch\nfrom torch import nn\ntorch.manual_seed(0)\n"


def write(folder, text):
    (folder / "train.py").write_text(START + textwrap.dedent(text))
    return folder / "train.py"


def source_line(origin):
    return Path(origin["file"]).read_text().splitlines()[origin["line"] - 1]


@pytest.mark.parametrize("name", GUARDED.split())
def test_the_guard_names_the_marked_line(name):
    code, found = report("check", SCRIPTS / f"{name}.py", "--guard")
    assert (code, len(found["origins"]), found["notes"]) == (1, 1, [])
    origin = found["origin"]
    assert source_line(origin).endswith(f"# origin: {origin['step']} {origin['phase']} {origin['op']}")


def test_the_element_is_one_that_did_harm():
    assert report("check", SCRIPTS / "mask_overflows_twice.py")[1]["origin"]["index"] == [1, 2, 0]


@pytest.mark.parametrize("name", ["numpy_learning_rate", "foreach_adam_half", "missing_label_dropped_late"])
def test_one_cause_gives_one_finding(name):
    assert len(report("check", SCRIPTS / f"{name}.py", "--keep-going")[1]["origins"]) == 1


def test_an_op_and_its_gradient_are_one_cause(tmp_path):
    text = """
        model = nn.Linear(2, 2)
        (model(torch.ones(2)) * 0).log().sum().backward()
    """
    origins = report("check", write(tmp_path, text), "--keep-going")[1]["origins"]
    assert [each["op"] for each in origins] == ["aten.log.default"]


@EITHER_PACE
def test_a_gradient_written_by_hand_is_not_taken_for_pytorchs(tmp_path, pace):
    text = """
        class Rounded(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.round())
            backward = staticmethod(lambda context, gradient: gradient / 0)
        model = nn.Linear(2, 2)
        Rounded.apply(model(torch.ones(2))).sum().backward()
    """
    assert tensorstep("check", *pace, write(tmp_path, text)).stdout.startswith(
        "Inf in Rounded.backward, step 0"
    )


def test_a_variance_that_overflows_inside_a_batch_norm_is_born_there(tmp_path):
    text = """
        model = nn.BatchNorm1d(2)
        model(torch.tensor([[1e25, 1], [-1e25, 2]]))
    """
    origin = report("check", write(tmp_path, text))[1]["origin"]
    assert "batch_norm" in origin["op"] and "1e25" in source_line(origin)


@EITHER_PACE
@pytest.mark.parametrize(
    "start", ["torch.tensor([0.3, -np.inf, 0.1, 0.7])", "torch.tensor([0.3, 0, 0.1, 0.6]).log()"]
)
def test_a_parameter_may_rule_something_out(tmp_path, start, pace):
    text = f"""
        model = nn.Linear(4, 4)
        model.bias = nn.Parameter({start})
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(torch.randn(2, 4)), torch.tensor([0, 2])).backward()
            optimizer.step()
    """
    code, found = report("check", write(tmp_path, text), *pace)
    assert (code, found["origins"], found["steps"]) == (0, [], 3)


def test_an_infinite_learning_rate_is_no_mask(tmp_path):
    text = """
        model = nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), float("inf"))
        model(torch.randn(2, 4)).sum().backward()
        optimizer.step()
    """
    (origin,) = report("check", write(tmp_path, text))[1]["origins"]
    assert source_line(origin) == "optimizer.step()"


def test_the_run_stops_before_bad_gradients_are_applied(tmp_path):
    text = """
        model = nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        optimizer.register_step_pre_hook(lambda *_: print("UPDATING", flush=True))
        (model(torch.randn(2, 4)) * 0).sqrt().sum().backward()
        optimizer.step()
    """
    done = tensorstep("check", write(tmp_path, text))
    assert done.returncode == 1 and "reached the gradient of" in done.stdout
    assert "UPDATING" not in done.stdout + done.stderr


@EITHER_PACE
def test_numpy_warns_raises_and_calls_as_it_does_plainly(tmp_path, pace):
    text = """
        import threading, warnings
        nn.Linear(2, 2)(torch.ones(2))

        def attempt():
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    result = np.array([0.0, 1.0]) / 0
                except Exception as error:
                    result = repr(error)
            said = [(each.category, str(each.message), each.filename, each.lineno) for each in caught]
            print("STATE", result, said, np.geterr(), np.geterrcall() is None)

        attempt()
        for mode in ("ignore", "raise", "call", "log", "warn"):
            with np.errstate(divide=mode):
                attempt()
        with np.errstate(invalid="call", call=lambda *error: print("STATE", error)):
            attempt()
        thread = threading.Thread(target=attempt)
        thread.start()
        thread.join()
        before = np.seterr(all="ignore")
        attempt()
        np.seterr(**before)
        print("STATE", np.seterrcall(print))
        attempt()
        np.seterrcall(None)
        attempt()
        warnings.simplefilter("error")
        try:
            np.log(np.zeros(1))
        except RuntimeWarning as error:
            print("STATE", error)
    """
    script = write(tmp_path, text)
    plain = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    watched = tensorstep("check", "--json", script, *pace)
    assert [each for each in watched.stderr.splitlines() if "STATE" in each] == plain.stdout.splitlines()


def test_no_shared_cause_is_left_out():
    expected = json.loads(Path(case("causes/expected.json")).read_text())
    assert sorted(expected) == [f"{name}.py" for name in CAUSES.split()]


@EITHER_PACE
@pytest.mark.parametrize("name", CAUSES.split())
@pytest.mark.long
def test_shared_cause(name, pace):
    expected = json.loads(Path(case("causes/expected.json")).read_text())[f"{name}.py"]
    code, found = report("check", case(f"causes/{name}.py"), *pace)
    assert (code, len(found["origins"])) == ((0, 0) if expected["healthy"] else (1, 1))
    if not expected["healthy"]:
        assert found["origin"]["line"] in ([expected["line"]] if expected["line"] else expected["root_lines"])
    if name == "fwd_fp16_left_padding":
        assert (found["origin"]["node"], found["origin"]["index"][0]) == ("add", 1)
