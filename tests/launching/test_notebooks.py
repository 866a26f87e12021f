"""A notebook's lines are found with their cell, whoever runs it."""

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from launching.notebooks import GUILTY, LOOP, SCALE, SETUP, assert_found, keep_jupyter_in, write_notebook
from launching.project import environment_without_tensorstep
from support import refusal, report, tensorstep
from tensorstep.api import Run
from warm_python import COLD_PYTHON

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links")
EXECUTE = (COLD_PYTHON, "-c", "from nbclient.cli import main; main()")


@pytest.fixture(autouse=True)
def private_jupyter(tmp_path, monkeypatch):
    keep_jupyter_in(tmp_path, monkeypatch)


def test_a_notebook_runs_in_its_folder_with_magics_and_await_and_is_not_changed():
    setup = (
        f"%env A=1\nimport asyncio\nawait asyncio.sleep(0)\nimport beside\nopen('here', 'w').close()\n{SETUP}"
    )
    notebook = write_notebook("work/train.ipynb", setup, SCALE, f"%%time\n{LOOP}", "open('after', 'w')")
    Path("work/beside.py").touch()
    before = notebook.read_bytes()
    assert_found(*report("check", "work/train.ipynb", "--record", "run.tstep"), notebook)
    assert notebook.read_bytes() == before and Path("work/here").exists() and not Path("work/after").exists()
    assert "train.ipynb, cell 2, line 4: return x / x.abs().max()" in tensorstep("check", "run.tstep").stdout


def test_an_exception_under_a_cell_magic_ends_the_notebook_at_its_line():
    notebook = write_notebook("a.ipynb", SETUP, "%%time\nx = torch.ones(2, 3)\nnet(x)", "open('after', 'w')")
    with Run(notebook) as run:
        run.run()
        assert (run.error.file, run.error.cell, run.error.line) == (str(notebook), 2, 3)
    assert not Path("after").exists()


def test_without_ipython_plain_cells_run_and_magics_are_refused(tmp_path):
    (environment_without_tensorstep(tmp_path / "env") / "IPython").unlink()
    notebook = write_notebook("plain.ipynb", SETUP, SCALE, LOOP)
    assert_found(*report("check", notebook, "--python", "./env"), notebook)
    sentence = refusal("check", write_notebook("magic.ipynb", SETUP, "%time 1"), "--python", "./env")
    assert "Cell 2 of magic.ipynb" in sentence and "needs IPython" in sentence


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<<<<<<< HEAD", "not valid JSON"),
        ('{"cells": [{"cell_type": "code", "source": 3}]}', "cells cannot be read"),
        ('{"cells": []}', "no code"),
        ('{"cells": [], "metadata": {"kernelspec": {"language": "julia"}}}', "in julia"),
    ],
)
def test_a_bad_notebook_gets_one_sentence(content, cause):
    Path("bad.ipynb").write_text(content)
    assert cause in refusal("check", "bad.ipynb")


def test_a_followed_kernel_is_stopped_at_the_guilty_line():
    notebook = write_notebook("work/train.ipynb", SETUP, SCALE, LOOP, "open('after', 'w')")
    assert_found(*report("check", "--", *EXECUTE, "work/train.ipynb"), notebook)
    assert not Path("work/after").exists()


def test_a_followed_kernel_settles_its_findings_as_a_cell_ends():
    write_notebook("a.ipynb", SETUP, SCALE, "y = net(scale(torch.zeros(4)))", "open('after', 'w')")
    code, found = report("check", "--", *EXECUTE, "a.ipynb")
    assert (code, found["origin"]["cell"], found["origin"]["line"]) == (1, 2, 4)
    assert not Path("after").exists()


def test_an_exception_in_a_followed_kernel_has_its_cell():
    write_notebook("a.ipynb", SETUP, "x = torch.ones(2, 3)\nnet(x)")
    code, found = report("check", "--", *EXECUTE, "a.ipynb")
    assert (code, found["error"]["cell"], found["error"]["line"]) == (3, 2, 2)


def test_a_watched_cell_shows_a_card_and_the_kernel_goes_on():
    block = "from tensorstep.api import watch\nwith watch() as run:\n    " + LOOP.replace("\n", "\n    ")
    notebook = write_notebook("a.ipynb", SETUP, SCALE, block, "run.save('run.tstep')")
    subprocess.run([*EXECUTE, "--inplace", notebook], check=True, capture_output=True, timeout=100)
    (card,) = (each["data"] for each in json.loads(notebook.read_text())["cells"][-2]["outputs"])
    parser, texts = HTMLParser(), []
    parser.handle_data = texts.append
    parser.feed("".join(card["text/html"]))
    assert {"cell 2, line 4", "  " + SCALE.splitlines()[-1]} <= {*texts}
    assert "cell 2, line 4: return x" in "".join(card["text/plain"])
    with Run("run.tstep") as run:
        assert {key: getattr(run.origin, key) for key in (*GUILTY, "file")} == {**GUILTY, "file": None}
