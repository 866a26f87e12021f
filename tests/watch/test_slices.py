"""The slice parser chooses what NumPy chooses."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from tensorstep.errors import TensorstepError
from tensorstep.watch.slices import Plane, bounds, parse, text_of
from tensorstep.watch.views import take


def written(part):
    if isinstance(part, slice):
        return ":".join("" if each is None else str(each) for each in (part.start, part.stop, part.step))
    return "..." if part is Ellipsis else str(part)


@settings(max_examples=300)
@given(st.data(), array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6))
def test_a_slice_chooses_what_numpy_does_and_reads_back(data, shape):
    index = data.draw(basic_indices(shape))
    array = np.arange(math.prod(shape)).reshape(shape)
    parts = parse(f"[{', '.join(map(written, index if isinstance(index, tuple) else [index]))}]", shape)
    chosen = take(array, [part if isinstance(part, int) else bounds(part) for part in parts])
    np.testing.assert_array_equal(chosen, np.asarray(array[index]), strict=True)
    assert parse(text_of(parts, shape), shape) == parts


@settings(max_examples=300)
@given(st.text("0123456789:,.-+[] x²", max_size=14))
def test_any_text_is_a_slice_or_a_sentence(text):
    try:
        assert len(parse(text, (3, 4))) == 2
    except TensorstepError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[3]", "Index 3 is outside dimension 0, whose size is 3"),
        ("0, -5", "Index -5 is outside dimension 1"),
        ("0, 0, 0", "3 indices, but the tensor has 2 dimensions"),
        ("..., ...", "only one ellipsis"),
        ("::0", "cannot be 0"),
        ("[0", "bracket"),
        (", 1", "Dimension 0 has no index"),
        ("1+1", "neither a whole number"),
        ("1.5", "neither a whole number"),
        ("9" * 5000, "neither a whole number"),
    ],
)
def test_mistakes_are_named(text, said):
    with pytest.raises(TensorstepError, match=said):
        parse(text, (3, 4))


@pytest.mark.parametrize(
    ("text", "shape", "shown"),
    [
        ("", (2, 3, 4, 5), "[0, 0, :, :]"),
        ("", (8, 4, 1, 1), "[:, :, 0, 0]"),
        ("1:, -1", (3, 3, 4, 5), "[1, 2, :, :]"),
        ("::-2, 1:3", (9, 5), "[::-2, 1:3]"),
        ("", (), "[]"),
    ],
)
def test_a_plane_keeps_two_ranges(text, shape, shown):
    assert text_of(Plane.of(parse(text, shape)).parts, shape) == shown


def test_revealing_a_cell_widens_only_the_ranges_that_lack_it():
    shape = (4, 10, 10)
    plane, row, column = Plane.of(parse("0, ::2, ::-2", shape)).reveal((3, 5, 7), shape)
    assert text_of(plane.parts, shape) == "[3, :, ::-2]"
    assert plane.position(row, column) == (3, 5, 7)
