"""Where Tensorstep keeps its own files. TENSORSTEP_HOME moves all of them under one folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A hidden file to write, which becomes `path` only if all goes well."""
    partial = path.with_name(f".{path.name[:100]}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
