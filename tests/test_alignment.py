import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pathtune.datasets.duplicates.alignment import (
    ORIENTATIONS,
    convert_to_gray,
    refine_transform,
    stack_orientations,
    warp_image,
)
from pathtune.datasets.duplicates.candidates import ThumbnailIndex
from tests.support.images import create_image


@given(st.integers(2, 20), st.integers(0, 7))
def test_orientation_matrices_match_the_stacked_images(size, orientation):
    image = np.arange(size**2, dtype=np.float32).reshape(size, size)
    expected = stack_orientations(image)[orientation]
    assert np.allclose(warp_image(image, ORIENTATIONS[orientation]), expected)


@given(st.integers(0, 99), st.floats(0.75, 0.98), st.floats(-1, 1), st.integers(0, 7))
def test_the_transform_of_an_oriented_crop_is_recovered(seed, scale, position, orientation):
    offset = position * (1 - scale) / 2
    expected = [[scale, 0, offset], [0, scale, -offset], [0, 0, 1]] @ ORIENTATIONS[orientation]
    source = convert_to_gray(np.asarray(create_image(seed, 48)))
    target = warp_image(source, expected)
    images = np.stack([Image.fromarray(gray).convert("RGB") for gray in (source, target)])
    estimate = ThumbnailIndex(images, [0, 1]).estimate_transform(0, 1)
    assert refine_transform(source, target, estimate, 8) == pytest.approx(expected, abs=0.01)
