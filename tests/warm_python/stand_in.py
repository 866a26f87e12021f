"""Stands for an interpreter, and has a fork server do the work."""

# Each launch pays for these imports, and `socket` and `signal` would double its time.
import _signal as signal
import _socket as socket
import fcntl
import marshal
import os
import resource
import sys
import zlib

PYTHON, LIFELINE = "python", "lifeline"
_READ_AT_START = ("OMP_", "MKL_", "OPENBLAS_", "CUDA_", "TORCH_", "PYTORCH_", "LD_", "LC_", "LANG", "PYTHON")
_SERVER = "import sys; del sys.path[0]; from warm_python import child, server; child.run(*server.start(*sys.argv[1:]))"
_FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGABRT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM")


def privileges():
    """A server has those of whoever started it, so a process with others must not use it."""
    with open("/proc/self/status") as status:
        rights = [line for line in status if line.startswith(("Uid", "CapEff"))]
    kinds = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)
    return str(zlib.crc32(repr((rights, [resource.getrlimit(each) for each in kinds])).encode()))


def _split(arguments):
    """The warning filters, whether output is unbuffered, and the rest."""
    filters, unbuffered, rest = [], False, list(arguments)
    while rest[1:] and rest[0] in ("-u", "-W"):
        if rest.pop(0) == "-u":
            unbuffered = True
        else:
            filters.append(rest.pop(0))
    return filters, unbuffered, rest


def _kind(command):
    """A key of `server.LIBRARIES`, or None for what the real interpreter runs."""
    match command:
        case ["-m", "tensorstep", "fuse", *_]:
            return "fuse"
        case ["-m", "tensorstep", *rest] if rest[:1] != ["attach"]:
            return "command"
        case [file, "layout"] if file.endswith("boot.py"):
            return "layout"
        case ["-m", module, *_] if module.startswith(("tensorstep", "torch", "pkg.")):
            return "target"
        case ["-c", code, *_] if "import torch" in code:
            return "target"
        case [file, *_] if file.endswith(".py") and os.path.isfile(file):
            return "target"
    return None


def _connect(folder, kind):
    """There is a server for each kind, and for each setting of the variables that are read only once."""
    settings = sorted(each for each in os.environ.items() if each[0].startswith(_READ_AT_START))
    settings = [each for each in settings if not each[0].startswith(("PYTHONPATH", "TORCH_NCCL_"))]
    address = os.path.join(folder, f"{kind}-{zlib.crc32(ascii(settings).encode()):x}")
    with open(f"{address}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(address):
            _start_server(folder, kind, address)
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(address)
    return connection


def _start_server(folder, kind, address):
    import subprocess

    with open(f"{address}.log", "w") as log:
        subprocess.run(
            [sys.executable, "-c", _SERVER, folder, kind, address],
            env=os.environ | {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            check=True,
        )


def _inherited_files():
    """The listing also has the descriptor that read it, which is closed by now."""
    return [int(each) for each in os.listdir("/proc/self/fd") if os.path.exists(f"/proc/self/fd/{each}")]


def main(folder, usual_privileges, *arguments):
    filters, unbuffered, command = _split(arguments)
    kind = _kind(command)
    if kind is None or privileges() != usual_privileges:
        os.execv(sys.executable, [sys.executable, *arguments])

    files = _inherited_files()
    signals = [getattr(signal, name) for name in _FORWARDED]
    umask = os.umask(0)
    os.umask(umask)
    request = {
        "original": [os.path.join(folder, PYTHON), *arguments],
        "command": command,
        "warning_filters": filters,
        "unbuffered": unbuffered,
        "folder": os.getcwd(),
        "environment": dict(os.environ),
        "umask": umask,
        "files": files,
        "ignored_signals": [each for each in signals if signal.getsignal(each) == signal.SIG_IGN],
        "leads_group": os.getpgrp() == os.getpid(),
    }
    connection = _connect(folder, kind)
    packed = b"".join(each.to_bytes(4, sys.byteorder) for each in files)
    connection.sendmsg([marshal.dumps(request)], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, packed)])
    for each in signals:
        signal.signal(each, lambda number, _: connection.send(bytes([number])))
    try:
        code = int(connection.recv(16))
    except (OSError, ValueError):
        sys.exit(f"The fork server has gone: see its log in {folder}.")
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
