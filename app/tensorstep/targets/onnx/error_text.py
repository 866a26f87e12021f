"""ONNX Runtime's errors in plain words."""

from __future__ import annotations

import re
from pathlib import Path

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.sizes import too_large

_BOILERPLATE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Non-zero status code returned while running \S+ node\. Name:'(?:op)?' Status Message: "
    r"|Exception during (?:initialization|loading): "
    r"|This is an invalid model\. |In Node, \(.*\) , Error "
    r"|Node \(op\) Op \(\w+\) |\[\w+InferenceError\] "
    r"|(?:[A-Z]:)?[\w/\\.-]+\.(?:cc|h|cpp):\d+ "
    r"(?:[^()]*?::[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^]]*\])? |\w+ )?"
    r"| (?:in node|for node with name|node with name) (?:\(op\)|'op')"
)
_NO_ROOM = re.compile(r"requested (?:buffer of size|bytes of) (\d+)")
_FAILED_CHECK = re.compile(r"^.* was false\. (?=\S)")


def plain_message(error: Exception) -> str:
    """The error without status codes, C++ signatures and the name that the op has here."""
    if wanted := _NO_ROOM.search(str(error)):
        return f"a tensor {too_large(int(wanted[1]))}"
    text = _BOILERPLATE.sub("", " ".join(str(error).split()))
    return _FAILED_CHECK.sub("", text) or type(error).__name__


def refuse_undecoded(path: Path) -> None:
    """Linux allows any bytes in a path, and Python carries those that are not UTF-8 as surrogates."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise TensorstepError(f"The path {path} is not UTF-8, which ONNX's libraries require: rename it.")
