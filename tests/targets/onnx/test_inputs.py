import numpy as np
import pytest
from onnx import numpy_helper

import onnx_models
from onnx_models import build, normal, save_inputs
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import TensorSpec
from tensorstep.targets.onnx.input_files import read_inputs
from tensorstep.targets.onnx.target import OnnxTarget
from tensorstep.wire.launch import Launch

SPECS = [TensorSpec("x", "float32", ("batch", 3)), TensorSpec("ids", "int32", (2,))]
GOOD = {"x": normal(2, 3), "ids": np.array([1, 2], np.int32)}


@pytest.mark.parametrize(
    "change",
    [
        {"x": GOOD["x"].astype(np.float64)},
        {"x": GOOD["x"].astype(">f4")},
        {"x": np.asfortranarray(GOOD["x"])},
        {"ids": np.array([1, 2], np.int64)},
    ],
)
def test_harmless_differences_are_converted(tmp_path, change):
    save_inputs(tmp_path, **GOOD | change)
    for name, array in read_inputs(tmp_path / "inputs.npz", SPECS).items():
        np.testing.assert_array_equal(array, GOOD[name], strict=True)
        assert array.flags.c_contiguous


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "holds no array"),
        (GOOD | {"z": 1}, "holds z, which the model does not take: its inputs are x, ids"),
        (GOOD | {"x": normal(2, 4)}, r"has shape \[2×4\], but the model takes \[batch×3\]"),
        (GOOD | {"x": normal(3)}, "has shape"),
        (GOOD | {"ids": normal(2)}, "is float32, but the model takes int32"),
        (GOOD | {"ids": np.array([1, 2**40])}, "cannot hold its values"),
        (GOOD | {"x": np.full((1, 3), 1e300)}, "cannot hold its values"),
        (GOOD | {"x": np.full((1, 3), "a")}, "is text"),
        (GOOD | {"x": np.full((1, 3), None)}, "Python objects"),
    ],
)
def test_wrong_inputs_are_refused(tmp_path, arrays, message):
    save_inputs(tmp_path, **arrays)
    with pytest.raises(TensorstepError, match=message):
        read_inputs(tmp_path / "inputs.npz", SPECS)


def test_unreadable_input_files_are_refused(tmp_path):
    save_inputs(tmp_path, **GOOD)
    np.save(tmp_path / "one.npy", GOOD["x"])
    (tmp_path / "empty.npz").touch()
    (tmp_path / "text.npz").write_text("1, 2, 3")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "inputs.npz").read_bytes()[:200])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "one.npy").read_bytes()[:-4])
    for name, message in {
        "gone.npz": "does not exist",
        "empty.npz": "is empty",
        "text.npz": "not a NumPy",
        "cut.npz": "truncated",
        "cut.npy": "truncated",
        "one.npy": "holds one array, but the model takes 2",
        ".": "no input_0.pb",
    }.items():
        with pytest.raises(TensorstepError, match=message):
            read_inputs(tmp_path / name, SPECS)


def test_a_test_data_set_goes_by_position(tmp_path):
    for index, array in enumerate(GOOD.values()):
        (tmp_path / f"input_{index}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    np.testing.assert_equal(read_inputs(tmp_path, SPECS), GOOD)


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ({"time": 3}, "no symbolic dimension time: they have batch"),
        ({"batch": -1}, "cannot be -1"),
        ({"batch": 10**30}, "cannot be"),
        ({"batch": 10**8}, "too large to make up"),
    ],
)
def test_wrong_dimensions_are_refused_at_open(tmp_path, dims, message):
    with pytest.raises(TensorstepError, match=message):
        OnnxTarget(Launch(onnx_models.mlp(tmp_path), dims=dims))


def test_a_dimension_must_agree_with_the_given_inputs(tmp_path):
    with pytest.raises(TensorstepError, match="batch is set to 3, but it is 2"):
        OnnxTarget(Launch(onnx_models.mlp(tmp_path), save_inputs(tmp_path, x=normal(2, 8)), {"batch": 3}))


def test_made_up_inputs_suit_their_use(tmp_path):
    text = """g (int64[?, ?] words, int64[n, t] attention_mask, int64[n] lengths, float[n, ?, ?, ?] image)
        => (float[?, ?] y) { flat = Flatten(words) y = Gather(table, flat) }"""
    feed = OnnxTarget(
        Launch(build(tmp_path, text, {"table": normal(7, 2)}), dims={"words_1": 200, "t": 200})
    ).feed
    arrays = feed.arrays(0)
    assert arrays["words"].shape == (1, 200) and set(arrays["words"].flat) == set(range(7))
    assert (arrays["attention_mask"] == 1).all() and arrays["lengths"].tolist() == [200]
    assert arrays["image"].shape == (1, 3, 224, 224)
    assert "words int64 [1×200]" in feed.notice
    np.testing.assert_equal(feed.arrays(0), arrays)
    assert not np.array_equal(feed.arrays(1)["words"], arrays["words"])
