"""Name the system libraries that Qt lacks. Run as a script, this prints their Debian packages."""

import ctypes
import sys

# What Qt's Linux wheels need from the system, with the Debian package of each.
_ALWAYS_NEEDED = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libfontconfig.so.1": "libfontconfig1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
}
_NEEDED_FOR_X11 = {
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-shape.so.0": "libxcb-shape0",
}


def missing_packages(on_x11: bool) -> list[str]:
    missing = []
    for library, package in (_ALWAYS_NEEDED | (_NEEDED_FOR_X11 if on_x11 else {})).items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing.append(package)
    return missing


if __name__ == "__main__" and sys.platform == "linux":
    print(*missing_packages(on_x11=True))
