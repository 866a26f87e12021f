"""A MindSpore file as a target."""

from __future__ import annotations

from pathlib import Path

from tensorstep.agent.target import Target
from tensorstep.targets.mindspore.pipeline_file import read_pipeline
from tensorstep.wire.launch import Launch, TargetInfo


class MindSporeTarget(Target):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        path = Path(launch.target)
        self.info = TargetInfo(
            format="mindspore",
            device="MindSpore data pipeline",
            cannot_run=f"{path.name} holds a data pipeline and no model, so there is nothing to run or check.",
            pipeline=read_pipeline(path),
        )
