import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tensorstep.watch.mismatch import Precision, Tolerance, mismatch


@given(st.integers(0, 2**16), st.lists(st.integers(1, 5), max_size=4), st.sampled_from([1e-30, 1, 1e25]))
def test_figures_are_numpys_and_what_allclose_passes_is_within_tolerance(seed, shape, scale):
    random = np.random.default_rng(seed)
    expected = np.asarray(random.standard_normal(shape) * scale, np.float32)
    actual = np.asarray(expected * random.uniform(0.99, 1.01, shape), np.float32)
    found = mismatch(actual, expected, Tolerance(rtol=0.011, atol=0))
    apart, whole = (np.linalg.norm(np.ravel(each).astype(float)) for each in (actual - expected, expected))
    assert not found.beyond and np.isclose(found.relative, apart / whole, rtol=1e-3)
    assert mismatch(np.asarray(actual * np.float32(1.1)), expected, Tolerance(rtol=0.011, atol=0)).beyond


def test_a_clamped_mask_is_no_error_but_an_overflow_is():
    half = Tolerance(Precision.FLOAT16)
    assert not mismatch(np.float16([0, -65504, -np.inf]), np.float32([0, -3e38, -1e9]), half).max_abs
    assert mismatch(np.float16([0, -np.inf]), np.float32([0, -7e4]), half).size == np.inf
    assert not mismatch(np.float32([np.nan, 1]), np.float32([np.nan, 1]), half).beyond
