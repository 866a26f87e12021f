"""File dialogs that answer by callback, so that no second event loop runs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QToolButton, QWidget

from tensorstep.ui.widgets.icons import icon

_ARROWS = {"backButton": "back", "forwardButton": "forward", "toParentButton": "up"}


def choose_file(
    parent: QWidget,
    title: str,
    filters: list[str],
    chosen: Callable[[Path], object],
    keep_links: bool = False,
) -> None:
    """`keep_links` is for a virtual environment's Python, which is a link to another."""
    dialog = _dialog(parent, title, chosen)
    dialog.setOption(QFileDialog.Option.DontResolveSymlinks, keep_links)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.setNameFilters([*filters, "All files (*)"])
    dialog.open()


def choose_folder(parent: QWidget, title: str, chosen: Callable[[Path], object]) -> None:
    dialog = _dialog(parent, title, chosen)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.open()


def choose_destination(
    parent: QWidget, title: str, kind: str, name: str, chosen: Callable[[Path], object], **others: str
) -> None:
    """`name` is the suggestion, whose suffix is the file type; `kind` says that type in words.

    `others` are more types to choose from, in words by suffix.
    """
    dialog = _dialog(parent, title, chosen)
    suffix = name.rpartition(".")[2]
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    suffixes = {f"{words} (*.{each})": each for each, words in {suffix: kind, **others}.items()}
    dialog.setNameFilters(list(suffixes))
    dialog.filterSelected.connect(lambda name_filter: dialog.setDefaultSuffix(suffixes[name_filter]))
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(
        "".join(each if each.isalnum() or each in ".-" else "_" for each in name[-100:]).lstrip("._")
    )
    dialog.open()


def _dialog(parent: QWidget, title: str, chosen: Callable[[Path], object]) -> QFileDialog:
    dialog = QFileDialog(parent, title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    # Qt's own dialog, for desktops that have none, draws these in black whatever the theme.
    for button in dialog.findChildren(QToolButton):
        if picture := _ARROWS.get(button.objectName()):
            button.setIcon(icon(picture))
    dialog.fileSelected.connect(lambda path: chosen(Path(path)))
    return dialog
