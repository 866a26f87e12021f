import contextlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorstep.errors import TensorstepError
from tensorstep.wire import arrays
from tensorstep.wire.channel import Disconnected, decode, encode


def test_nan_and_bytes_arrive():
    message, payload = decode(encode({"type": "x", "value": math.nan}, b"\0\1"))
    assert math.isnan(message["value"])
    assert payload == b"\0\1"


@given(st.integers(0, 30), st.binary(max_size=6))
def test_a_damaged_frame_is_read_or_refused(position, noise):
    frame = encode({"type": "batch", "hits": [1]}, b"abc")
    with contextlib.suppress(Disconnected):
        assert isinstance(decode(frame[:position] + noise + frame[position + 2 :])[0]["type"], str)


@pytest.mark.parametrize("about", [{"dtype": "O", "shape": [1]}, {"dtype": "<f4", "shape": [2**40]}, {}])
def test_arrays_are_checked_before_they_are_made(about):
    with pytest.raises(TensorstepError):
        arrays.unpack(about, bytes(8))


def test_a_strided_array_arrives_in_order():
    array = np.arange(6).reshape(2, 3).T
    assert np.array_equal(arrays.unpack(*arrays.pack(array)), array)
