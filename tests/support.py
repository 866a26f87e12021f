"""What tests in several folders use."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = str(ROOT / "resources" / "examples" / "train_nan.py")


def case(name):
    path = ROOT.parent / "shared" / "cases" / name
    if not path.exists():
        pytest.skip("the shared cases are not here")
    return str(path)


def mindspore_python():
    """MindSpore needs an older NumPy, so it has an environment of its own."""
    if not (folder := os.environ.get("MINDSPORE")):
        pytest.skip("`make test-mindspore` runs this")
    return os.path.abspath(os.path.join(folder, "bin", "python"))


def real_model(name):
    import tqdm
    from huggingface_hub.errors import EntryNotFoundError, RepositoryNotFoundError

    from benchmarks.common import model_path

    tqdm.tqdm.monitor_interval = 0  # its thread would count as a leak
    try:
        return model_path(name)
    # The library also raises the first of these for a hub that cannot be reached.
    except (EntryNotFoundError, RepositoryNotFoundError) as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


def tensorstep(*arguments, timeout=100, **options):
    command = [sys.executable, "-m", "tensorstep", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def report(*arguments, **options):
    """The exit code and the strict JSON of a command."""
    done = tensorstep(arguments[0], "--json", *arguments[1:], **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout, parse_constant=pytest.fail)


def refusal(*arguments):
    """The one sentence with which a command turns down bad input."""
    done = tensorstep(*arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1), done.stderr
    return done.stderr


def run(session, **order):
    session.wait()
    session.run(**order)
    return session.wait()


def find_node(program, name):
    return next(node for node in program.nodes if name in (node.name, node.path))
