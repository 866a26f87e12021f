"""An execution provider that is installed need not start."""

import onnxruntime
import pytest

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.sessions import require_started


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA may start")
def test_a_fall_back_to_the_cpu_is_refused():
    with pytest.raises(
        TensorstepError, match="did not start, so ONNX Runtime would use CPUExecutionProvider"
    ):
        require_started("CUDAExecutionProvider", onnxruntime.SessionOptions())
