"""Where Tensorstep keeps its own files. TENSORSTEP_HOME moves all of them under one folder."""

import os
from pathlib import Path

import platformdirs

_KINDS = {
    "config": platformdirs.user_config_path,
    "cache": platformdirs.user_cache_path,
    "state": platformdirs.user_state_path,
}


def own_folder(kind: str) -> Path:
    """`kind` is config, cache or state. The folder may not exist yet."""
    home = os.environ.get("TENSORSTEP_HOME")
    return Path(home, kind) if home else _KINDS[kind]("tensorstep", appauthor=False)
