"""Every test runs without a display, apart from the user's settings, and must leave nothing running."""

import contextlib
import os
import sys
import threading

import psutil
import pytest
from hypothesis import settings

import warm_python

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


_WARM_PYTHON = "TENSORSTEP_TESTS_WARM_PYTHON"


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start the real interpreter in every test")


def pytest_configure(config):
    config.addinivalue_line("markers", "cold: starts the real interpreter, not that of tests/warm_python")
    config.addinivalue_line("markers", "long: run by `make test-long`, and left out of `make test` and CI")
    # The workers of a parallel run inherit the variable, and so share the servers.
    if sys.platform == "linux" and not config.getoption("cold") and not hasattr(config, "workerinput"):
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        os.environ[_WARM_PYTHON] = stack.enter_context(warm_python.installed())


@pytest.fixture(autouse=True, scope="session")
def warm_by_default():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", os.environ.get(_WARM_PYTHON, sys.executable))
        yield


@pytest.fixture(autouse=True)
def cold_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("cold"):
        monkeypatch.setattr(sys, "executable", warm_python.COLD_PYTHON)


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TENSORSTEP_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(autouse=True)
def nothing_leaks():
    threads, children = set(threading.enumerate()), set(psutil.Process().children(recursive=True))
    yield
    assert [thread.name for thread in set(threading.enumerate()) - threads] == []
    assert set(psutil.Process().children(recursive=True)) - children == set()
