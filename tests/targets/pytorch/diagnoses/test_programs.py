"""Other programs than the shared ones, and the ways in which a diagnosis is reported."""

import ast
import json
import re
from pathlib import Path

import pytest

from diagnosing import diagnosed, kinds_and_lines
from ranks.launching import ranks
from support import refusal, report, tensorstep
from tensorstep.api import Run
from tensorstep.wire.diagnoses import KINDS, REPLICA_DRIFT

pytest.importorskip("torch")

PROGRAMS = Path(__file__).with_name("programs.py")
NAMES = [
    each.name
    for each in ast.parse(PROGRAMS.read_text()).body
    if isinstance(each, ast.FunctionDef) and not (each.args.args or each.args.vararg)
]
GUILTY = [
    (found[1], number)
    for number, line in enumerate(PROGRAMS.read_text().splitlines(), 1)
    if (found := re.search(r"# guilty: ([a-z-]+)$", line))
]
FORGETS = """\
import torch
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(5):
    model(torch.randn(4, 3)).square().mean().backward()
    optimizer.step()
"""
NEED_TRACING = {"slices_with_noise_in_place"}


@pytest.mark.parametrize("guard", [False, True], ids=["traced", "guarded"])
def test_each_fault_gets_one_diagnosis_and_healthy_programs_none(guard):
    results = diagnosed([f"{PROGRAMS}:{name}" for name in NAMES], guard=guard)
    found = {name: kinds_and_lines(result) for name, result in zip(NAMES, results.values())}
    assert {name: each for name, each in found.items() if name.startswith("ok_") and each} == {}
    faults = {
        name: each
        for name, each in found.items()
        if not (name.startswith("ok_") or (guard and name in NEED_TRACING))
    }
    assert {name: each for name, each in faults.items() if len(each) != 1 or each[0] not in GUILTY} == {}
    assert guard or sorted(each[0] for each in faults.values()) == sorted(GUILTY)


def test_every_kind_has_a_program():
    assert {kind for kind, _ in GUILTY} == {*KINDS} - {REPLICA_DRIFT}


def test_a_diagnosis_is_reported_and_fails_only_a_strict_check(tmp_path):
    (script := tmp_path / "forgets.py").write_text(FORGETS)
    done = tensorstep("check", script, "--record", recording := tmp_path / "run.tstep")
    assert done.returncode == 0 and done.stdout.splitlines()[:3] == [
        "Gradients are never cleared: step 2 also applies those of the 2 updates before. [stale-gradients]",
        "  forgets.py:5: model(torch.randn(4, 3)).square().mean().backward()",
        "  Call optimizer.zero_grad() before backward().",
    ]
    code, found = report("check", recording, "--strict")
    assert (code, [(each["kind"], each["line"], each["step"]) for each in found["diagnoses"]]) == (
        1,
        [("stale-gradients", 5, 2)],
    )
    with Run(recording) as run:
        assert [each.advice for each in run.diagnoses] == [found["diagnoses"][0]["advice"]]
    code, found = report("check", script, "--strict", "--ignore", "stale-gradients")
    assert (code, found["diagnoses"]) == (0, [])
    assert "no diagnosis 'stale'" in refusal("check", script, "--ignore", "stale")


@pytest.mark.parametrize(
    ("seed", "call", "kind"), [("0", "shared", "duplicated-data"), ("rank", "model", REPLICA_DRIFT)]
)
def test_faults_between_ranks(tmp_path, seed, call, kind):
    (script := tmp_path / "job.py").write_text(f"""\
import torch
torch.distributed.init_process_group("gloo")
rank, model = torch.distributed.get_rank(), torch.nn.Linear(3, 1)
shared, optimizer = torch.nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed({seed})
for step in range(4):
    optimizer.zero_grad()
    {call}(torch.randn(4, 3)).square().mean().backward()
    optimizer.step()
del shared
torch.distributed.destroy_process_group()
""")
    with ranks("check", script, "--json") as job:
        said = [each.communicate(timeout=100)[0] for each in job]
    assert [each["kind"] for each in json.loads(said[0])["diagnoses"]] == [kind]


def test_the_recommended_watchpoints_spare_what_is_so_by_design():
    names = [f"{PROGRAMS}:{name}" for name in ("ok_adapter_and_two_optimizers", "ok_cross_validation")]
    assert [each["hits"] for each in diagnosed(names, watches=True).values()] == [[], []]
