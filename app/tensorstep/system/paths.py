"""Where Tensorstep keeps its own files, and where its icons, themes and examples are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries them inside the package; a checkout keeps them at its top.
RESOURCES = _PACKAGE / "resources" if (_PACKAGE / "resources").is_dir() else _PACKAGE.parents[1] / "resources"

_KINDS = {
    "config": platformdirs.user_config_path,
    "cache": platformdirs.user_cache_path,
    "state": platformdirs.user_state_path,
}


def own_folder(kind: str) -> Path:
    """`kind` is config, cache or state. The folder may not exist yet. TENSORSTEP_HOME moves all three."""
    home = os.environ.get("TENSORSTEP_HOME")
    return Path(home, kind) if home else _KINDS[kind]("tensorstep", appauthor=False)
