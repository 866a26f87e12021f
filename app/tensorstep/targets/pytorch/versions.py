"""The oldest PyTorch that can be watched."""

import re

from tensorstep.errors import TensorstepError

# Before this, a storage is a new object each time it is asked for, so a NaN cannot be followed from op to op.
_OLDEST = (2, 3)


def refuse_old_torch(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        raise TensorstepError(
            f"Tensorstep needs PyTorch {_OLDEST[0]}.{_OLDEST[1]} or later, and the script's interpreter has {version}."
        )
