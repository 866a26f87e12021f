"""Settings of the interpreter that suit the window's process, made before it loads its libraries."""

import gc
import importlib
import os
import sys

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def prepare_for_window() -> None:
    # Loading makes no garbage. Later the window collects on its own thread.
    gc.disable()
    # Each of the thousands of calls that Qt makes into a model waits this long for a busy background thread.
    sys.setswitchinterval(0.00002)
    # OpenBLAS starts a spinning thread for each core, and the window multiplies no large matrices.
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        importlib.import_module("numpy")
        del os.environ[_BLAS_THREADS]  # targets must not inherit it
