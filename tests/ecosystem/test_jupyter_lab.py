"""Jupyter Lab itself, driven through the requests that its page sends."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from tornado.httpclient import AsyncHTTPClient
from tornado.websocket import websocket_connect

from launching.notebooks import LOOP, SCALE, SETUP, assert_found, keep_jupyter_in, write_notebook
from ranks.launching import free_port

pytestmark = pytest.mark.timeout(300)
BIN = Path(os.environ["ECOSYSTEM"], "bin").absolute()
CELLS = (SETUP, SCALE, LOOP, "open('after', 'w').close()")


@pytest.fixture(autouse=True)
def notebook(tmp_path, monkeypatch):
    keep_jupyter_in(tmp_path, monkeypatch)
    monkeypatch.setenv("JUPYTER_TOKEN", uuid.uuid4().hex)
    return write_notebook("work/train.ipynb", *CELLS)


async def post(address, path, body):
    url = f"http://{address}/api/{path}?token={os.environ['JUPYTER_TOKEN']}"
    return (await AsyncHTTPClient().fetch(url, method="POST", body=json.dumps(body))).body


async def run_all_cells(address):
    """Returns whether the kernel answered every one."""
    wanted = {"path": "work/train.ipynb", "name": "train.ipynb", "type": "notebook", "kernel": {}}
    kernel = json.loads(await post(address, "sessions", wanted))["kernel"]["id"]
    url = f"ws://{address}/api/kernels/{kernel}/channels?token={os.environ['JUPYTER_TOKEN']}"
    with contextlib.closing(await websocket_connect(url)) as channel:
        for code in CELLS:
            header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3"}
            request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
            await channel.write_message(json.dumps({**request, "content": {"code": code, "silent": False}}))
            while (text := await channel.read_message()) and json.loads(text)["msg_type"] != "execute_reply":
                pass
            if text is None or json.loads(text)["content"]["status"] != "ok":
                return False
    return True


def wait_until_it_listens(port):
    """Jupyter says that it runs a moment before it does."""
    while True:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return


def check_lab(*options):
    port = free_port()
    lab = [BIN / "jupyter", "lab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    lab += ["--ServerApp.port_retries=0", "--LabApp.extension_manager=readonly"]
    command = [sys.executable, "-m", "tensorstep", "check", "--json", *options, "--", *lab]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as check:
        try:
            assert any("is running at" in line for line in check.stderr)
            wait_until_it_listens(int(port))
            if asyncio.run(run_all_cells(f"127.0.0.1:{port}")):
                asyncio.run(post(f"127.0.0.1:{port}", "shutdown", {}))
            out, _ = check.communicate(timeout=100)
        finally:
            check.terminate()
    return check.returncode, json.loads(out)


@pytest.mark.parametrize("options", [(), ("--keep-going",)], ids=["stops", "keeps going"])
def test_a_kernel_of_jupyter_lab_is_watched(notebook, options):
    assert_found(*check_lab(*options), notebook)
    assert Path("work/after").exists() == bool(options)
