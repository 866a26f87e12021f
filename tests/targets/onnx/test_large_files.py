import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tensorstep.errors import TensorstepError
from tensorstep.graph.search import find_tensor
from tensorstep.session.session import Session
from tensorstep.targets.onnx.reader import read_model
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

RAW = np.arange(5000 * 1000, dtype=np.float32).reshape(5000, 1000)
LISTED = np.arange(5000, dtype=np.float32).reshape(5000, 1)


@pytest.fixture
def path(tmp_path):
    weights = [
        numpy_helper.from_array(RAW, "raw"),
        helper.make_tensor("listed", TensorProto.FLOAT, LISTED.shape, LISTED.ravel()),
        numpy_helper.from_array(np.float32([2]), "small"),
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, RAW.shape)
    graph = helper.make_graph(
        [helper.make_node("Sum", ["raw", "listed", "small"], ["y"])], "g", [], [output], weights
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "large.onnx")
    return tmp_path / "large.onnx"


def test_weights_stay_on_disk_until_the_run(path):
    assert read_model(path).ByteSize() < 100_000
    with Session(Launch(str(path))) as session:
        session.wait()
        session.run(1)
        session.wait()
        np.testing.assert_array_equal(
            session.value(Place(0, *find_tensor(session.program, "y"))), RAW + LISTED + 2
        )


def test_a_file_that_was_overwritten_meanwhile_is_not_run(path):
    with Session(Launch(str(path))) as session:
        session.wait()
        path.write_bytes(b"the next export")
        session.run(1)
        with pytest.raises(TensorstepError, match="has changed since it was opened"):
            session.wait()


def test_a_large_file_that_is_cut_short_says_so(path):
    path.write_bytes(path.read_bytes()[:-50_000])
    with pytest.raises(TensorstepError, match="truncated or damaged"):
        read_model(path)
