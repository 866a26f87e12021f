"""Makes a fork of the server into the interpreter that the stand-in was asked to be."""

import atexit
import builtins
import contextlib
import fcntl
import gc
import importlib
import io
import os
import runpy
import signal
import site
import sys
import tempfile
import threading
import time
import types
import warnings
from importlib.machinery import PathFinder, SourceFileLoader

_hidden = {}
_server_modules = []  # kept alive, since their code is running


def hide(package):
    """Take it out of `sys.modules` until it is imported, so that hooks on its import still run."""
    names = [name for name in sys.modules if name.partition(".")[0] == package]
    _hidden.update({name: sys.modules.pop(name) for name in names})
    if names:
        sys.meta_path.insert(0, _HiddenPackage(package))


class _HiddenPackage:
    def __init__(self, name):
        self._name, self._spec = name, _hidden[name].__spec__

    def find_spec(self, name, path=None, target=None):
        spec = PathFinder.find_spec(name) if name == self._name else None
        if spec is None or spec.origin != self._spec.origin:
            return None
        spec.loader = _HiddenPackage(name)
        return spec

    def create_module(self, spec):
        return _hidden[self._name]

    def exec_module(self, module):
        module.__spec__ = self._spec
        sys.modules.update(
            {name: each for name, each in _hidden.items() if name.startswith(f"{self._name}.")}
        )


def _without_file(function):
    """Its frame lies under the program's own, where one with a file would be taken for the user's code."""
    function.__code__ = function.__code__.replace(co_filename="<warm python>")
    return function


@_without_file
def run(request, files):
    _take_files(dict(zip(request["files"], files)))
    _take_surroundings(request)
    _reseed()
    code = 0
    try:
        _run_command(request["command"])
    except SystemExit as ending:
        code = ending.code or 0
        if not isinstance(code, int):
            print(code, file=sys.stderr)
            code = 1
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error.with_traceback(trace), trace
        code = None if isinstance(error, KeyboardInterrupt) else 1
        sys.excepthook(type(error), error, trace)
    _shut_down()
    if code is None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    os._exit(code & 0xFF)


def _take_files(received):
    """`received` has each descriptor by the number that it must get."""
    above = max(*received, *received.values()) + 1
    moved = {number: fcntl.fcntl(file, fcntl.F_DUPFD, above) for number, file in received.items()}
    for file in received.values():
        os.close(file)
    for number, file in moved.items():
        os.dup2(file, number)
        os.close(file)


def _take_surroundings(request):
    os.chdir(request["folder"])
    os.umask(request["umask"])
    os.environ.clear()
    os.environ.update(request["environment"])
    time.tzset()
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for each in request["ignored_signals"]:
        signal.signal(each, signal.SIG_IGN)
    _open_streams(request["unbuffered"] or bool(os.environ.get("PYTHONUNBUFFERED")))
    sys.executable, sys.orig_argv = request["original"][0], request["original"]
    sys.warnoptions += request["warning_filters"]
    warnings._processoptions(request["warning_filters"])
    if search := os.environ.get("PYTHONPATH"):
        sys.path[:] = dict.fromkeys([*map(os.path.abspath, search.split(os.pathsep)), *sys.path])
    importlib.invalidate_caches()


def _open_streams(unbuffered):
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        direct = unbuffered and name != "stdin"
        binary = open(number, "wb" if number else "rb", 0 if direct else -1, closefd=False)  # noqa: SIM115
        getattr(binary, "raw", binary).name = f"<{name}>"
        by_line = not unbuffered and (name == "stderr" or binary.isatty())
        stream = io.TextIOWrapper(binary, old.encoding, old.errors, "\n", by_line, unbuffered)
        stream.mode = old.mode
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _reseed():
    """Python's own `random` does this at every fork."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in _hidden:
        _hidden["torch"].default_generator.seed()


@_without_file
def _run_command(command):
    for name in [
        each for each in sys.modules if each.startswith(("warm_python", "__main__", "sitecustomize"))
    ]:
        _server_modules.append(sys.modules.pop(name))
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    first = command[0]
    sys.argv = [first, *command[2 if first in ("-m", "-c") else 1 :]]
    site.execsitecustomize()
    if not os.environ.get("PYTHONSAFEPATH"):
        sys.path.insert(0, {"-m": os.getcwd(), "-c": ""}.get(first, os.path.dirname(os.path.realpath(first))))
    if first == "-m":
        runpy._run_module_as_main(command[1])
    elif first == "-c":
        exec(compile(command[1], "<string>", "exec"), vars(main))
    else:
        path = os.path.join(os.getcwd(), first)
        vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec")
        exec(code, vars(main))


@_without_file
def _shut_down():
    """What a program can notice of Python's exit. Taking the libraries apart as well would take a second."""
    threading._shutdown()
    atexit._run_exitfuncs()
    main = vars(sys.modules["__main__"])
    for name in reversed([each for each in main if not each.startswith("__")]):
        main[name] = None
    gc.collect()
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                each.flush()
