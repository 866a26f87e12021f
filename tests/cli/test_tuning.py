import subprocess
import sys


def test_numpy_is_not_loaded_before_the_window_has_limited_its_threads():
    code = "import sys, tensorstep.cli.commands, tensorstep.cli.error_handler; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
