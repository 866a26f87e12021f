"""The desktop app's first code. It keeps the bundle's libraries from the programs that Tensorstep starts."""

import ctypes
import os
import sys

from tensorstep.cli import main


def restore_environment(bundle: str) -> None:
    # The loader has read these already. Without PyInstaller's own variables, a helper process sets itself up anew.
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH"):
        own = os.environ.pop(name, "").split(os.pathsep)
        if others := [each for each in own if each and not each.startswith(bundle)]:
            os.environ[name] = os.pathsep.join(others)
    os.environ.pop("LD_LIBRARY_PATH_ORIG", None)
    if sys.platform == "win32":
        os.add_dll_directory(bundle)
        ctypes.windll.kernel32.SetDllDirectoryW(None)
        # Qt still looks for its libraries on PATH.
        folders = sorted(os.environ["PATH"].split(os.pathsep), key=lambda each: each.startswith(bundle))
        os.environ["PATH"] = os.pathsep.join(folders)


if __name__ == "__main__":
    restore_environment(vars(sys)["_MEIPASS"])
    if sys.stdout is None:  # Windows, with no console: a double-click, or a file dropped on the icon
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        if len(sys.argv) == 2:
            sys.argv[1:1] = ["open", "--from-desktop"]
    main()
