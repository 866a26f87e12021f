"""Views against NumPy, in one box and across many."""

import json

import numpy as np
import pytest

from tensorstep.errors import TensorstepError
from tensorstep.watch import views
from tensorstep.watch.stats import Stats

ALL = (None, None)


@pytest.fixture(params=[7, 100, 1 << 20], autouse=True)
def box_size(request, monkeypatch):
    monkeypatch.setattr(views, "BOX_ELEMENTS", request.param)


@pytest.fixture
def cube():
    array = np.random.default_rng(0).normal(size=(3, 11, 13))
    array[1, 4, 5], array[2, 0, 0], array[2, 9, 12], array[0, 1, :4] = np.nan, np.nan, -np.inf, 0
    return array


def ask(array, view, other=None, **request):
    about, data = views.answer(array, {"view": view, **request}, other)
    return json.loads(json.dumps(about)), data


def finite(array):
    return np.where(np.isfinite(array), array, np.nan)


def test_statistics(cube):
    stats = Stats(*ask(cube, "stats")[0]["stats"])
    assert (stats.size, stats.nan, stats.neginf, stats.zeros) == (cube.size, 2, 1, 4)
    expected = [each(finite(cube)) for each in (np.nanmin, np.nanmax, np.nanmean)]
    assert [stats.min, stats.max, stats.mean] == pytest.approx(expected)


def test_finding(cube):
    found = {what: ask(cube, "find", what=what)[0]["index"] for what in ("nan", "inf", "max", "min", "peak")}
    most, least = (np.unravel_index(each(finite(cube)), cube.shape) for each in (np.nanargmax, np.nanargmin))
    assert found == {"nan": [1, 4, 5], "inf": [2, 9, 12], "max": [*most], "min": [*least], "peak": [1, 4, 5]}
    assert ask(cube, "find", what="peak", index=[2, (10, 5, -1), ALL])[0]["index"] == [2, 9, 12]
    assert ask(cube[0], "find", what="nan")[0]["index"] is None


def test_large_integers_are_not_rounded():
    now = np.full(20, 2**62)
    now[15] += 1
    assert ask(now, "find", what="max")[0]["index"] == [15]
    assert ask(now, "slice", np.full(20, 2**62))[1].tolist() == [0] * 15 + [1] + [0] * 4
    assert views.difference(np.uint8([0, 255]), np.uint8([255, 0])).tolist() == [-255, 255]
    assert views.difference(np.int8([-128]), np.int8([127])).tolist() == [-255]


@pytest.mark.parametrize("layer", range(3))
def test_a_heat_map_keeps_each_blocks_worst_value(cube, layer):
    about, picture = ask(cube, "heat", index=[layer, (None, None, -1), ALL], rows=4, columns=4)
    assert (about["block"], picture.shape) == ([3, 4], (4, 4))
    for (row, column), value in np.ndenumerate(picture):
        block = cube[layer, ::-1][row * 3 : row * 3 + 3, column * 4 : column * 4 + 4].ravel()
        np.testing.assert_equal(value, block[np.abs(block).argmax()])


def test_histogram(cube):
    about, counts = ask(cube, "histogram", bins=16)
    assert counts.tolist() == np.histogram(cube[np.isfinite(cube)], 16)[0].tolist()
    assert (about["nan"], about["inf"]) == (2, 1)
    assert ask(np.int8([3, 5, 5]), "histogram", bins=16)[1].tolist() == [1, 0, 2]
    assert ask(np.array([-1.7e308, 1.7e308]), "histogram", bins=3)[1].tolist() == [1, 0, 1]
    assert ask(np.ones(4), "histogram", bins=16)[1].tolist() == [4]


@pytest.mark.parametrize("axis", range(3))
def test_channels(cube, axis):
    rows = np.moveaxis(cube, axis, 0).reshape(cube.shape[axis], -1)[1:9]
    expected = [each(finite(rows), axis=1) for each in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)]
    expected += [mask.sum(1) for mask in (rows == 0, np.isnan(rows), np.isinf(rows))]
    np.testing.assert_allclose(ask(cube, "channels", axis=axis, start=1, stop=9)[1], np.transpose(expected))


def test_channels_of_huge_values_do_not_overflow():
    table = ask(np.array([[1.5e308, 1.7e308]]), "channels", axis=0, start=0, stop=1)[1]
    np.testing.assert_allclose(table[0, 2:4], [1.6e308, 1e307])


def test_differences_within_the_bound_are_zero(cube):
    before = np.random.default_rng(1).normal(size=cube.shape)
    expected = np.where(np.abs(cube - before) <= 0.5, 0, cube - before)
    np.testing.assert_array_equal(ask(cube, "slice", before, bound=0.5)[1], expected)
    assert Stats(*ask(cube, "stats", before, bound=0.5)[0]["stats"]).zeros == np.sum(expected == 0)


@pytest.mark.parametrize("dtype", ["float16", "bool", "uint64", "int8", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,)])
@pytest.mark.parametrize("compared", [False, True])
def test_every_view_takes_every_kind_of_number(dtype, shape, compared):
    array, other = np.ones(shape, dtype), np.zeros(shape, dtype) if compared else None
    assert Stats(*ask(array, "stats", other)[0]["stats"]).size == array.size
    assert ask(array, "histogram", other, bins=8)[1].sum() == array.size
    assert ask(array, "heat", other, index=[ALL] * array.ndim, rows=9, columns=9)[1].sum() == array.size
    assert ask(array, "find", other, what="min")[0]["index"] == ([0] * array.ndim if array.size else None)


def test_what_cannot_be_answered_is_said():
    with pytest.raises(TensorstepError, match="holds text"):
        ask(np.array(["a"]), "histogram", bins=8)
    with pytest.raises(TensorstepError, match="shapes differ: 3 and 2"):
        ask(np.ones(2), "stats", np.ones(3))
    with pytest.raises(TensorstepError, match="dtypes differ"):
        ask(np.ones(2), "stats", np.ones(2, int))
    with pytest.raises(TensorstepError, match="does not fit"):
        ask(np.ones(2), "heat", index=[5], rows=1, columns=1)
