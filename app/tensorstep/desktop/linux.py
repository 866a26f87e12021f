"""The freedesktop.org files."""

from __future__ import annotations

import configparser
import io
import re
import shutil
import subprocess
from pathlib import Path

import platformdirs

from tensorstep.desktop.entry import FILE_TYPES, NAME, SUMMARY, command, icon
from tensorstep.errors import TensorstepError
from tensorstep.system.files import replacing

_ENTRY = "tensorstep.desktop"
_DEFAULTS = "Default Applications"
_MIME_TYPES = {suffix: f"application/x-{suffix}" for suffix in FILE_TYPES}


def install() -> None:
    _make_default(True)
    for path, content in _files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    _refresh()


def uninstall() -> None:
    _make_default(False)
    for path in _files():
        path.unlink(missing_ok=True)
    _refresh()


def _files() -> dict[Path, bytes]:
    entry = f"""[Desktop Entry]
Type=Application
Name={NAME}
Comment={SUMMARY}
Exec={" ".join(map(_quoted, command()))} %f
Icon=tensorstep
Terminal=false
Categories=Development;Debugger;
MimeType={";".join(_MIME_TYPES.values())};
StartupWMClass={NAME}
"""
    types = "".join(
        f'  <mime-type type="{_MIME_TYPES[suffix]}"><comment>{title}</comment>'
        f'<icon name="tensorstep"/><glob pattern="*.{suffix}" weight="60"/></mime-type>\n'
        for suffix, title in FILE_TYPES.items()
    )
    mime = f'<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">\n{types}</mime-info>\n'
    data = platformdirs.user_data_path()
    return {
        data / "applications" / _ENTRY: entry.encode(),
        data / "mime/packages/tensorstep.xml": mime.encode(),
        data / "icons/hicolor/scalable/apps/tensorstep.svg": icon("svg").read_bytes(),
    }


def _quoted(word: str) -> str:
    """An Exec line is unescaped twice: as a value, then as arguments."""
    if not re.fullmatch(r"[\w/.-]+", word):
        word = '"' + re.sub(r'["`$\\]', r"\\\g<0>", word) + '"'
    return word.replace("\\", "\\\\").replace("%", "%%")


def _make_default(wanted: bool) -> None:
    """The user's earlier choice stays behind ours in each list, so it comes back when ours is removed."""
    path = (platformdirs.user_config_path() / "mimeapps.list").resolve()
    choices = configparser.ConfigParser(interpolation=None, strict=False, delimiters=("=",))
    choices.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        choices.read(path, "utf-8")
    except (configparser.Error, UnicodeError):
        raise TensorstepError(f"{path} is damaged, so nothing was changed.") from None
    choices.read_dict({_DEFAULTS: {}})
    defaults = choices[_DEFAULTS]
    before = dict(defaults)
    for mime_type in _MIME_TYPES.values():
        others = [each for each in defaults.pop(mime_type, "").split(";") if each not in ("", _ENTRY)]
        if entries := [_ENTRY] * wanted + others:
            defaults[mime_type] = ";".join(entries) + ";"
    if dict(defaults) != before:
        choices.write(text := io.StringIO(), space_around_delimiters=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(text.getvalue().encode())


def _refresh() -> None:
    for tool, name in (("update-mime-database", "mime"), ("update-desktop-database", "applications")):
        if shutil.which(tool) and (folder := platformdirs.user_data_path() / name).is_dir():
            subprocess.run([tool, folder], capture_output=True, check=False)
