"""The public Python API. All that is not named in `__all__` is private. See docs/python-api.md."""

from tensorstep.analysis.fusion.features import GroupFeatures
from tensorstep.api.block import Watch, watch
from tensorstep.api.fusion import FusionGroup, plan_fusion
from tensorstep.api.results import Diagnosis, Failure, Hit, Origin, Place, Reason, Sample, StackFrame
from tensorstep.api.run import Run
from tensorstep.errors import TensorstepError

__all__ = [
    "Diagnosis",
    "Failure",
    "FusionGroup",
    "GroupFeatures",
    "Hit",
    "Origin",
    "Place",
    "Reason",
    "Run",
    "Sample",
    "StackFrame",
    "TensorstepError",
    "Watch",
    "plan_fusion",
    "watch",
]
