"""A script's DataLoaders as pipelines."""

import subprocess
import sys
from pathlib import Path

from support import report, tensorstep

SCRIPT = Path(__file__).with_name("scripts") / "many_loaders.py"


def test_every_loader_is_recorded_and_the_script_cannot_tell(tmp_path):
    plain = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True, check=True)
    debugged = tensorstep("check", SCRIPT, "--record", tmp_path / "run.tstep")
    assert debugged.stdout.startswith(plain.stdout)

    loaders = {}
    for stage in report("info", tmp_path / "run.tstep")[1]["pipeline"]:
        loaders.setdefault(stage["loader"].partition("many_loaders.py")[0], []).append(stage)
    assert {name: " ".join(each["type"] for each in stages) for name, stages in loaders.items()} == {
        "train_loader (": "Points Map Subset Points Map ConcatDataset Shuffle Batch",
        "val_loader (": "Points Map Batch",
        "streams (": "Stream Stream ChainDataset DataLoader",
        "pairs (": "TensorDataset list StackDataset Batch",
        "": "list Batch",
    }
    source, augment, subset, *_, joined, _, batch = loaders["train_loader ("]
    assert [each["type"] for each in augment["operations"]] == ["Jitter", "RandomApply", "lambda", "clamp"]
    assert augment["operations"][0]["settings"] == {"amount": 0.5, "mode": "NEAREST"}
    assert source["settings"].items() >= {"root": "points", "api_key": "(hidden)"}.items()
    assert (subset["settings"]["size"], joined["settings"]["size"], joined["inputs"]) == (12, 32, [2, 4])
    assert batch["settings"].items() >= {"batch_size": 8, "collate_fn": "stacked", "num_workers": 1}.items()
    assert [each["type"] for each in loaders["val_loader ("][1]["operations"]] == ["Identity", "Hardtanh"]
