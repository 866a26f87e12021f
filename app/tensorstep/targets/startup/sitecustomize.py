"""Every Python process under a watched command runs this first, because its folder leads PYTHONPATH.

It costs next to nothing until the process imports a framework, and it is valid in any Python, however old.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_FRAMEWORKS = ("torch", "jax", "mindspore")
_OLDEST = (3, 10)


def _note(text):
    # type: (str) -> None
    """Leave a line for the report, which has to say why if nothing was watched."""
    try:
        folder = os.environ["TENSORSTEP_FOLLOW"].split(" ", 2)[2]
        with open(os.path.join(folder, "processes"), "a") as file:
            file.write(text + "\n")
    except Exception:
        return  # the run is over, and this process has outlived it


def _follow(name):
    # type: (str) -> None
    if sys.version_info < _OLDEST:
        _note("old " + sys.version.split()[0] + " " + sys.executable)
        return
    if "tensorstep" not in sys.modules:
        package = os.path.dirname(os.path.dirname(_HERE))
        boot = {"__name__": "boot"}  # type: dict
        with open(os.path.join(package, "boot.py"), "rb") as file:
            exec(compile(file.read(), file.name, "exec"), boot)
        boot["load_package"](package)
    from tensorstep.targets.script.imports import after_import

    after_import(name, _connect)


def _connect():
    # type: () -> None
    try:
        from tensorstep.targets.followed import follow

        follow()
    except Exception as error:
        _note("failed " + sys.executable + ": " + " ".join(str(error).split()))


class _Finder:
    """Finds nothing. It only notices that a framework is asked for."""

    def find_spec(self, name, *_):
        # type: (str, object) -> None
        if name in _FRAMEWORKS and self in sys.meta_path:
            sys.meta_path.remove(self)
            _follow(name)
            import importlib.util

            return importlib.util.find_spec(name)  # type: ignore[return-value]
        return None


def _run_the_users_own():
    # type: () -> None
    ours = sys.modules.pop("sitecustomize", None)
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if ours is not None:
            sys.modules.setdefault("sitecustomize", ours)
        if "sitecustomize" not in str(error):
            raise


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
if "TENSORSTEP_FOLLOW" in os.environ and "TENSORSTEP_PORT" not in os.environ:
    _note("started " + sys.version.split()[0])
    if hasattr(sys, "implementation"):  # Python 2 has other finders
        sys.meta_path.insert(0, _Finder())
_run_the_users_own()
