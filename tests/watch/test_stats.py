import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tensorstep.watch.stats import array_stats
from tensorstep.watch.tensor_adapter import TensorAdapter


def assert_agrees_with_numpy(array):
    stats, values = array_stats(array), array.astype(np.longdouble).ravel()
    finite = values[np.isfinite(values)]
    assert (stats.nan, stats.inf) == (np.isnan(values).sum(), np.isinf(values).sum())
    assert (stats.zeros, stats.negatives) == ((finite == 0).sum(), (finite < 0).sum())
    assert bool(TensorAdapter().faults(array)) == (finite.size < values.size)
    if finite.size:
        scale = float(np.abs(finite).mean())
        assert (stats.min, stats.max) == (float(finite.min()), float(finite.max()))
        assert stats.mean == pytest.approx(float(finite.mean()), abs=1e-5 * scale + 1e-300)
        assert stats.abs_mean == pytest.approx(scale, rel=1e-5)
    else:
        assert math.isnan(stats.mean)


@given(
    arrays.arrays(
        st.sampled_from(["f2", "f4", "f8", "i1", "i8", "u4", "?"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_any_small_array(array):
    assert_agrees_with_numpy(array)


@pytest.mark.parametrize(("dtype", "scale"), [("f2", 6e4), ("f4", 3e38), ("f4", 1), ("f8", 1.7e308)])
def test_large_arrays_of_huge_values_do_not_overflow_by_themselves(dtype, scale):
    array = (np.random.default_rng(0).uniform(-0.2, 1, (400, 500)) * scale).astype(dtype)
    assert_agrees_with_numpy(array.T)
    array[3, 4], array[399, 7], array[5, 5] = np.nan, -np.inf, 0
    assert_agrees_with_numpy(array)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4", "uint4"])
def test_dtypes_that_numpy_lacks(dtype):
    array = np.array([0, 1, 2, 5], np.float32).astype(getattr(ml_dtypes, dtype))
    assert array_stats(array)[:6] == (4, 0, 5, 2, 2, 1)
    assert TensorAdapter().array(array).tolist() == [0, 1, 2, 5]
    assert TensorAdapter().spec(array) == (dtype, (4,))


def test_complex_values_count_by_magnitude_and_strings_are_only_counted():
    assert array_stats(np.array([3 + 4j, 0])).max == 5
    assert array_stats(np.array(["a", "b"], object)).size == 2
