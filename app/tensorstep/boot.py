"""Run a helper by path, in an interpreter where Tensorstep need not be installed."""

import importlib.util
import os
import sys

HELPERS = {
    "layout": "tensorstep.drawing.layout_worker",
    "target": "tensorstep.targets.launched",
    "attached": "tensorstep.targets.attached",
}


def run_helper(helper: str) -> None:
    importlib.import_module(HELPERS[helper]).main()


def load_package(folder: str) -> None:
    # Putting the parent folder on sys.path would shadow the user's packages with ours.
    spec = importlib.util.spec_from_file_location("tensorstep", os.path.join(folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["tensorstep"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["tensorstep"])


if __name__ == "__main__":
    _here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != _here]
    load_package(_here)
    run_helper(sys.argv.pop(1))
