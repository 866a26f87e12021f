import subprocess
import sys

_UNMADE = """
from PySide6 import QtCore, QtGui, QtWidgets
from tensorstep.ui.worker import Worker

Worker("test").close()
print([name for module in (QtCore, QtGui, QtWidgets) for name in dir(module) if name not in vars(module)])
"""


def test_no_qt_class_is_left_for_a_worker_to_make():
    """In a new process, since other tests have made them in this one."""
    assert subprocess.check_output([sys.executable, "-c", _UNMADE], text=True) == "[]\n"
