"""An export script as a target. It runs unwatched, and pauses after each export."""

from __future__ import annotations

import sys
from functools import partial

from tensorstep.agent.target import AgentApi
from tensorstep.targets.script.frames import add_framework_folders, add_own_packages
from tensorstep.targets.script.imports import after_import
from tensorstep.targets.script.target import ScriptTarget


class ExportTarget(ScriptTarget):
    def hook_frameworks(self, agent: AgentApi) -> None:
        after_import("torch", partial(self._catch_exports, agent))

    def _catch_exports(self, agent: AgentApi) -> None:
        from tensorstep.targets.pytorch.export.catcher import Catcher

        add_own_packages(self.launch.packages)
        add_framework_folders(sys.modules["torch"].__path__)
        Catcher(self, agent)
