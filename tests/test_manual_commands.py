"""Run the commands of the manual as they are written, on files with the names that it uses."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import mindspore_dumps
import pipeline_files
import warm_python
from onnx_models import build, normal, save_inputs
from ranks.launching import free_port
from support import ROOT, case, tensorstep
from tensorstep.cli.commands import app

PAGES = {page: page.read_text("utf-8") for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
BLOCKS = [block for text in PAGES.values() for block in re.findall(r"^```\w*\n(.*?)^```", text, re.M | re.S)]
# `attach` needs a waiting window, and tests/ranks runs it. `make test-mindspore` runs MindSpore's example.
COMMANDS = sorted(
    {
        line
        for block in BLOCKS
        for line in re.findall(r"^(?:\$ )?tensorstep (?!attach|.*mindspore_nan)(.*)", block, re.M)
    }
)
MODEL = """model (float[batch_size, sequence_length] x) => (float[batch_size, sequence_length] y) {
    ["/encoder/layer.3/Mul"] scaled = Mul(x, gain)
    ["/encoder/layer.3/Sqrt"] root = Sqrt(scaled)
    ["/pooler/Tanh"] y = Tanh(root)
}"""


def recording(target):
    return lambda path: tensorstep("check", target, "--steps", 2, "--record", path)


def environment(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(warm_python.environment_folder(), target_is_directory=True)


def example(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "resources/examples/train_nan.py", path)


MAKERS = {
    "model.onnx": lambda path: build(path.parent, MODEL, {"gain": np.float32(2)}),
    "model_fp16.onnx": lambda path: build(path.parent, MODEL, {"gain": np.float32(2.5)}, path.name),
    **dict.fromkeys(("x.npz", "batch.npz"), lambda path: save_inputs(path.parent, path.name, x=normal(2, 4))),
    **dict.fromkeys(("train.py", "resources/examples/train_nan.py"), example),
    "resources/examples/jax_nan.py": lambda path: shutil.copytree(ROOT / "resources/examples", path.parent),
    **dict.fromkeys((".venv", "path/to/venv", "~/envs/train"), environment),
    **dict.fromkeys(("good.tstep", "tanh.tstep"), recording("demo")),
    **dict.fromkeys(("bad.tstep", "sigmoid.tstep"), recording("demo:dead-relu")),
    **dict.fromkeys(
        ("export.py", "keyword_spotter.py"), lambda path: shutil.copy(case("export/keyword_spotter.py"), path)
    ),
    "pipeline.json": lambda path: pipeline_files.write(path.parent),
    **dict.fromkeys(("dump/", "good_dump/"), mindspore_dumps.dump),
    "bad_dump/": lambda path: mindspore_dumps.dump(path, nan_at=1),
    "net.mindir": lambda path: shutil.copy(case("mindspore/tiny.mindir"), path),
    "summary_dir/": lambda path: shutil.copytree(case("mindspore/summary_linear"), path),
}
# By how the command begins. Every other command must exit with 0.
EXIT_CODES = {
    "check -- python": 1,
    "check --record run/ -- torchrun": 1,
    "check train.py": 1,
    "check --guard": 1,
    "check resources/examples/": 1,
    "compare model.onnx model_fp16.onnx": 1,
    "compare export.py": 1,
    "compare keyword_spotter.py": 1,
    "repair model.onnx model_fp16.onnx": 1,
    "compare good.tstep bad.tstep": 1,
    "compare tanh.tstep sigmoid.tstep": 1,
    "compare good_dump/ bad_dump/": 1,
}


def exit_code(command):
    """The longest beginning counts."""
    return EXIT_CODES.get(max(filter(command.startswith, EXIT_CODES), key=len, default=None), 0)


def test_every_expected_exit_code_belongs_to_a_command():
    assert [start for start in EXIT_CODES if not any(each.startswith(start) for each in COMMANDS)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_of_the_manual_runs(command, tmp_path):
    words = shlex.split(command, comments=True)
    for word in MAKERS.keys() & words:
        MAKERS[word](tmp_path / word.removeprefix("~/"))
    if words[0] not in (each.name for each in app.registered_commands):
        words[:0] = ["--screenshot", "window.png"]
    programs = [os.path.dirname(sys.executable), sysconfig.get_path("scripts"), os.environ["PATH"]]
    variables = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "PATH": os.pathsep.join(programs)}
    variables |= {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": free_port()}  # torchrun's options
    done = tensorstep(*words, cwd=tmp_path, env=os.environ | variables)
    assert done.returncode == exit_code(command), done.stdout + done.stderr
    if "train_nan.py" in command:
        shown = [block.partition(f"$ tensorstep {command}\n")[2] for block in BLOCKS]
        assert [each for each in shown if each not in done.stdout] == [], done.stdout
    for option in {"-o", "--screenshot"}.intersection(words):
        assert (tmp_path / words[words.index(option) + 1]).stat().st_size


def test_every_link_of_the_manual_leads_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = Path(os.path.normpath(page.parent / file)) if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings]
            assert anchor in ("", *anchors), (page.name, file, anchor)


def test_the_readme_lists_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
