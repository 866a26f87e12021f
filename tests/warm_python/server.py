"""Imports libraries once, and forks a child for each stand-in that connects."""

import contextlib
import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys

from warm_python import child
from warm_python.stand_in import LIFELINE

# Never Tensorstep, which each child imports as a user's process does.
# Nor onnxruntime, whose import starts a thread and opens a database: neither survives a fork.
# pygraphviz has a server to itself, since its copy of libxcb crashes Qt.
_COMMON = ["numpy.random", "msgspec", "ml_dtypes", "psutil", "re2", "google.protobuf.internal.builder"]
_COMMAND = [*_COMMON, "typer.rich_utils", "typer._adapters", "rich.progress", "platformdirs"]
LIBRARIES = {
    "command": [*_COMMAND, "PySide6.QtWidgets", "PySide6.QtSvg"],
    "layout": ["pygraphviz"],
    "fuse": [*_COMMAND, "sklearn.ensemble"],
    "target": [*_COMMON, "torch", "torch._dynamo"],
}


def _signal(send, process, number):
    with contextlib.suppress(ProcessLookupError):
        send(process, number)


class Server:
    def __init__(self, folder, address):
        self._lifeline = os.open(os.path.join(folder, LIFELINE), os.O_RDONLY | os.O_NONBLOCK)
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(address)
        self._listener.listen()
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._children = {}  # by the stand-in's connection
        self._group_leaders = set()

    def serve(self):
        """Returns only in a child, with the request and the files that came with it."""
        signal.set_wakeup_fd(self._waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            ready = select.select([*self._children, self._woken, self._listener, self._lifeline], [], [])[0][
                0
            ]
            if ready == self._lifeline:
                for each in list(self._children):
                    self._kill(each)
                os._exit(0)
            elif ready is self._woken:
                self._woken.recv(4096)
                self._report_endings()
            elif ready is not self._listener:
                self._forward_signal(ready)
            elif work := self._fork():
                return work

    def _fork(self):
        connection = self._listener.accept()[0]
        message, files, _, _ = socket.recv_fds(connection, 1 << 20, 250)
        if not message:
            connection.close()
            return None
        request = marshal.loads(message)
        if (process := os.fork()) == 0:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.close(self._lifeline)
            for each in (connection, self._listener, self._woken, self._waker, *self._children):
                each.close()
            return request, files
        for each in files:
            os.close(each)
        self._children[connection] = process
        if request["leads_group"]:
            self._group_leaders.add(process)
        return None

    def _forward_signal(self, connection):
        with contextlib.suppress(ConnectionError):
            if message := connection.recv(1):
                _signal(os.kill, self._children[connection], message[0])
                return
        self._kill(connection)

    def _kill(self, connection):
        process = self._children.pop(connection)
        _signal(os.kill, process, signal.SIGKILL)  # it may not have made its group yet
        _signal(os.killpg, process, signal.SIGKILL)
        connection.close()

    def _report_endings(self):
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._report(ended[0], os.waitstatus_to_exitcode(ended[1]))

    def _report(self, process, code):
        if process in self._group_leaders:
            # Whoever asked for a group will kill it next, but can only reach the stand-in's.
            self._group_leaders.remove(process)
            _signal(os.killpg, process, signal.SIGKILL)
        for connection in [each for each, its in self._children.items() if its == process]:
            del self._children[connection]
            with connection, contextlib.suppress(ConnectionError):
                connection.send(b"%d" % code)


def start(folder, kind, address):
    """Returns only in a child, as `Server.serve` does."""
    server = Server(folder, address)
    if os.fork():
        os._exit(0)  # so that the server is no test's descendant
    sys.path.remove(os.environ["PYTHONPATH"])
    gc.disable()
    for name in LIBRARIES[kind]:
        with contextlib.suppress(ImportError):  # a child that needs it meets the same error
            importlib.import_module(name)
    child.hide("torch")
    gc.freeze()
    gc.enable()
    return server.serve()
