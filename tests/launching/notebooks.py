"""A small notebook with a NaN planted in it."""

import json
from pathlib import Path

SETUP = "import torch\nnet = torch.nn.Linear(4, 1)\noptimizer = torch.optim.SGD(net.parameters(), 0.1)"
SCALE = "\n# IPython drops the blank line above\ndef scale(x):\n    return x / x.abs().max()  # <b> & $x$"
LOOP = """\
for step in range(4):
    optimizer.zero_grad()
    net(scale(torch.ones(3, 4) * (step != 2))).square().mean().backward()
    optimizer.step()"""
GUILTY = {"step": 2, "op": "aten.div.Tensor", "cell": 2, "line": 4}


def write_notebook(path, *sources):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "# A title"}]
    for source in ("", *sources):
        lines = source.splitlines(keepends=True)
        cells.append(
            {"cell_type": "code", "metadata": {}, "source": lines, "outputs": [], "execution_count": None}
        )
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}))
    return Path(path).absolute()


def keep_jupyter_in(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(folder / name))


def assert_found(code, found, notebook):
    assert (code, found["error"], found["complete"]) == (1, None, True), found
    assert {key: found["origin"][key] for key in (*GUILTY, "file")} == {**GUILTY, "file": str(notebook)}
