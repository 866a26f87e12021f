"""The JSON file that `mindspore.dataset.serialize` writes."""

from __future__ import annotations

import json
from pathlib import Path

from tensorstep.errors import TensorstepError
from tensorstep.graph.pipeline import Description
from tensorstep.system.files import decode_text
from tensorstep.targets.mindspore.file_types import reading
from tensorstep.targets.mindspore.pipeline import pipeline_from_tree

MAX_FILE = 32 << 20


def read_pipeline(path: Path) -> Description:
    with reading(path) as file:
        data = file.read(MAX_FILE + 1)
    if not data.strip():
        raise TensorstepError(f"{path.name} is empty.")
    if len(data) > MAX_FILE:
        raise TensorstepError(
            f"{path.name} is larger than {MAX_FILE >> 20} MiB, the limit for a data pipeline."
        )
    try:
        tree = json.loads(decode_text(data, path.name))
    except json.JSONDecodeError as error:
        problem = (
            f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
        )
    except RecursionError:
        problem = "is nested too deeply to be a data pipeline"
    except ValueError:
        problem = "holds a number with too many digits"
    else:
        return pipeline_from_tree(tree, path.name)
    raise TensorstepError(f"{path.name} {problem}.")
