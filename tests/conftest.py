"""Every test runs without a display, apart from the user's settings, and must leave nothing running."""

import os
import threading

import psutil
import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TENSORSTEP_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(autouse=True)
def nothing_leaks():
    threads, children = set(threading.enumerate()), set(psutil.Process().children(recursive=True))
    yield
    assert [thread.name for thread in set(threading.enumerate()) - threads] == []
    assert set(psutil.Process().children(recursive=True)) - children == set()
