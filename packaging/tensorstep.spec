"""PyInstaller's recipe for all three systems. build.py runs it."""

import re
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

sys.path.insert(0, SPECPATH)

from licences import gather

from tensorstep.desktop.entry import NAME, bundle_info, icon

analysis = Analysis(
    [str(Path(SPECPATH, "start.py"))],
    # Targets and panels are imported by name. A script's interpreter runs a framework's target from its source.
    hiddenimports=collect_submodules("tensorstep", lambda name: not re.search(r"\.(pytorch|jax|mindspore_script)\.", name)),
    datas=collect_data_files("tensorstep", include_py_files=True) + copy_metadata("tensorstep", recursive=True),
    excludes=["torch", "jax", "mindspore", "tkinter", "setuptools", "pkg_resources", "PyInstaller", "pip"],
)
analysis.datas += gather(analysis.binaries, Path(workpath, "licences"))
# This hook would load Graphviz into the window's process, where its own libxcb crashes Qt.
scripts = [each for each in analysis.scripts if each[0] != "pyi_rth_pygraphviz"]
archive = PYZ(analysis.pure)


def program(name, console):
    picture = {"win32": str(icon("ico")), "darwin": str(icon("icns"))}.get(sys.platform)
    return EXE(archive, scripts, exclude_binaries=True, name=name, console=console, icon=picture, upx=False)


if sys.platform == "win32":
    programs = [program(NAME, False), program("tensorstep-cli", True)]
else:
    programs = [program("tensorstep", sys.platform != "darwin")]
folder = COLLECT(*programs, analysis.binaries, analysis.datas, name=NAME, upx=False)
if sys.platform == "darwin":
    info = bundle_info()
    BUNDLE(folder, name=f"{NAME}.app", icon=str(icon("icns")), bundle_identifier=info["CFBundleIdentifier"], info_plist=info)
