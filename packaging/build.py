"""Build the desktop app for this system into dist/. It needs only Python 3.11 or later: python packaging/build.py"""

import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD, DIST = ROOT / "build", ROOT / "dist"


def main() -> None:
    missing = subprocess.check_output(
        [sys.executable, ROOT / "app/tensorstep/desktop/qt_libraries.py"], text=True
    ).strip()
    if missing:
        sys.exit(f"Install these system libraries first, so that the app can hold them: {missing}")
    # An environment of its own, so that nothing but Tensorstep's dependencies gets in.
    venv.create(BUILD / "venv", clear=True, with_pip=True, symlinks=sys.platform != "win32")
    python = BUILD / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    subprocess.check_call([python, "-m", "pip", "install", "-q", "-c", "constraints.txt", ".[app]"], cwd=ROOT)
    options = ["--noconfirm", "--log-level=WARN", f"--distpath={DIST}", f"--workpath={BUILD / 'pyinstaller'}"]
    subprocess.check_call([python, "-m", "PyInstaller", *options, "tensorstep.spec"], cwd=ROOT / "packaging")
    app = "Tensorstep.app" if sys.platform == "darwin" else "Tensorstep"
    name = f"Tensorstep-{platform.system()}-{platform.machine()}".lower()
    # A zip file would turn the bundle's symbolic links into copies.
    archive = shutil.make_archive(str(DIST / name), "zip" if sys.platform == "win32" else "gztar", DIST, app)
    print(f"Built {DIST / app} and {archive}")


if __name__ == "__main__":
    main()
