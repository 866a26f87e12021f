"""Which target opens what."""

from __future__ import annotations

import pkgutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tensorstep.agent.target import Target
from tensorstep.errors import TensorstepError
from tensorstep.system.wrong_file_types import refuse_lookalike
from tensorstep.wire.launch import Launch, is_demo
from tensorstep.wire.ranks import RANK_FOLDER

if TYPE_CHECKING:
    from tensorstep.targets.script.target import ScriptTarget

_DEMO = "tensorstep.targets.mock.target:MockTarget"
_DUMP = "tensorstep.targets.mindspore.dump.target:DumpTarget"
_MINDSPORE = "tensorstep.targets.mindspore.target:MindSporeTarget"
_EXPORTS = "tensorstep.targets.pytorch.export.target:ExportTarget"
_BY_SUFFIX = {
    ".onnx": "tensorstep.targets.onnx.target:OnnxTarget",
    ".py": "tensorstep.targets.script.target:ScriptTarget",
    ".ipynb": "tensorstep.targets.script.target:ScriptTarget",
}


def open_running_code(launch: Launch) -> ScriptTarget:
    """For the code that this process is running already."""
    return pkgutil.resolve_name(_BY_SUFFIX[".py"])(replace(launch, in_process=True))


def open_target(launch: Launch) -> Target:
    try:
        return pkgutil.resolve_name(_EXPORTS if launch.exports else _target_class(launch.target))(launch)
    except TensorstepError:
        refuse_lookalike(Path(launch.target))
        raise


def _target_class(target: str) -> str:
    if is_demo(target):
        return _DEMO
    path = Path(target)
    if path.suffix.lower() in _BY_SUFFIX and not path.is_dir():
        return _BY_SUFFIX[path.suffix.lower()]
    # A script's interpreter loads this module too, and lacks the libraries that these need.
    from tensorstep.targets.mindspore.dump.folder import is_dump
    from tensorstep.targets.mindspore.file_types import is_summary_folder, kind_of

    if kind_of(path) or is_summary_folder(path):
        return _MINDSPORE
    if is_dump(path):
        return _DUMP
    if rank := next((each for each in path.absolute().parents if RANK_FOLDER.fullmatch(each.name)), None):
        raise TensorstepError(f"{path.name or path} is only a part of a dump: open {rank}.")
    raise TensorstepError(
        f"{path.name or path} is not something that Tensorstep opens: it takes .onnx models, .py scripts, "
        ".ipynb notebooks, .tstep recordings and MindSpore's dumps, summaries, .mindir and .pb graphs and .json pipelines."
    )
