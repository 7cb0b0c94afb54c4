import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from pathtune.training.augment import Augmentation

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 12, 12, 3), np.uint8)


@pytest.mark.parametrize(("flips", "form_count"), [("none", 1), ("horizontal", 2), ("all", 8)])
def test_consecutive_views_give_each_flip_once(flips, form_count):
    augmentation = Augmentation(flips)
    views = [
        np.asarray(
            augmentation.apply_transforms(IMAGES, augmentation.draw_transforms(5, (0,), view))
        )
        for view in range(form_count)
    ]
    for row, image in enumerate(IMAGES):
        forms = [np.rot90(x, turn) for turn in range(4) for x in (image, image[:, ::-1])]
        assert {view[row].tobytes() for view in views} == {x.tobytes() for x in forms[:form_count]}


def test_warping_interpolates_and_repeats_the_edge():
    augmentation = Augmentation("none", 0.3, 0.2, 45)
    transforms = augmentation.draw_transforms(5, (0,), 0)
    actual = np.asarray(augmentation.apply_transforms(IMAGES, transforms))
    y, x = np.mgrid[:12, :12] - 5.5
    for row, (cos, sin, x_shift, y_shift) in enumerate(transforms[:, 3:]):
        points = np.array([sin * x + cos * y + 12 * y_shift, cos * x - sin * y + 12 * x_shift])
        expected = map_coordinates(IMAGES[row, ..., 1], points + 5.5, float, 1, "nearest")
        np.testing.assert_allclose(actual[row, ..., 1], expected, atol=0.51)
