"""GLib's `gio` stands in for the desktop."""

import os
import plistlib
import shutil
import subprocess
import sys

import pytest

from support import refusal, tensorstep
from tensorstep.desktop import linux, macos

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it would change the real desktop")
needs_gio = pytest.mark.skipif(
    not (shutil.which("gio") and shutil.which("update-mime-database")), reason="no gio"
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name, folder in {"HOME": "", "XDG_DATA_HOME": "data", "XDG_CONFIG_HOME": "config"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    (tmp_path / "config").mkdir()


def gio(*arguments):
    return subprocess.run(["gio", *arguments], capture_output=True, text=True, timeout=30).stdout


def opener(path):
    path.write_bytes(b"\x08\x0a")
    kind = gio("info", "-a", "standard::content-type", path).split()[-1]
    return gio("mime", kind).splitlines()[0]


@needs_gio
def test_files_open_with_tensorstep_until_that_is_undone(tmp_path):
    choices = tmp_path / "config/mimeapps.list"
    choices.write_text(
        before := "[Default Applications]\ntext/Plain=edit.desktop\napplication/x-onnx=other.desktop;"
    )
    for _ in range(2):
        assert tensorstep("install-desktop").returncode == 0
    for name in ("a.onnx", "B.MINDIR", "c.tstep"):
        assert opener(tmp_path / name).endswith("tensorstep.desktop")
    assert "tensorstep" not in opener(tmp_path / "train.py")

    assert tensorstep("install-desktop", "--undo").returncode == 0
    assert "tensorstep" not in opener(tmp_path / "a.onnx")
    assert choices.read_text().strip() == before
    assert not list(tmp_path.glob("data/**/*tensorstep*"))


@needs_gio
def test_an_odd_install_path_reaches_the_desktop_whole(tmp_path, monkeypatch):
    program = tmp_path / 'my "env" $HOME\\é' / "python"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(program))
    linux.install()
    said = gio("launch", tmp_path / "data/applications/tensorstep.desktop", tmp_path / "a b.onnx")
    assert said.splitlines()[-3:] == ["open", "--from-desktop", str(tmp_path / "a b.onnx")]


def test_a_damaged_list_of_defaults_is_left_alone(tmp_path):
    (tmp_path / "config/mimeapps.list").write_text("no section")
    assert "mimeapps.list is damaged" in refusal("install-desktop")
    assert not (tmp_path / "data").exists()


def test_the_mac_app_is_written_and_removed(tmp_path):
    macos.install()
    contents = tmp_path / "Applications/Tensorstep.app/Contents"
    info = plistlib.loads((contents / "Info.plist").read_bytes())
    assert os.access(contents / "MacOS" / info["CFBundleExecutable"], os.X_OK)
    assert (contents / "Resources" / info["CFBundleIconFile"]).exists()
    macos.uninstall()
    assert not contents.parent.exists()
