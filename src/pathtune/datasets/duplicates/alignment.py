"""Affine registration of square grayscale images.

A transform is a 3 x 3 matrix that maps (x, y, 1) in the target to the source. Both images span
-0.5 to 0.5, so a transform is valid at every resolution.
"""

from functools import cache

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

RGB_TO_YCBCR = np.array(
    [[0.299, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]], np.float32
)
# The 8 reflections and rotations by multiples of 90 degrees. The first is the identity.
ORIENTATIONS = np.array(
    [
        np.diag([x_sign, y_sign, 1.0])[axes]
        for axes in ([0, 1, 2], [1, 0, 2])
        for y_sign in (1, -1)
        for x_sign in (1, -1)
    ]
)
MIN_OVERLAP = 0.5
# Unrelated images exceed this fraction (twice it before the first step), which ends refinement.
MAX_UNEXPLAINED_VARIANCE = 0.15


def stack_orientations(images: np.ndarray) -> np.ndarray:
    """Apply each of `ORIENTATIONS` to the last two axes, along a new axis before them."""
    return np.stack(
        [
            oriented[..., ::y_step, ::x_step]
            for oriented in (images, images.swapaxes(-1, -2))
            for y_step in (1, -1)
            for x_step in (1, -1)
        ],
        axis=-3,
    )


def convert_to_gray(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(pixels.astype(np.float32) @ RGB_TO_YCBCR[:, 0])


def resize_image(image: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BILINEAR))


def warp_image(source: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Resample the float32 `source` on the target's grid. Pixels outside `source` are NaN."""
    size = len(source)
    linear = transform[:2, :2]
    offset = size * (transform[:2, 2] + 0.5 - linear.sum(axis=1) / 2)
    warped = Image.fromarray(source).transform(
        (size, size),
        Image.Transform.AFFINE,
        np.column_stack([linear, offset]).ravel().tolist(),
        Image.Resampling.BILINEAR,
        fillcolor=np.nan,
    )
    return np.asarray(warped)


def find_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the rotation or reflection about the center that best matches the central disk."""
    size = len(target)
    x, y, _ = _create_coordinates(size)
    is_inside = np.hypot(x, y) < 0.4
    source, target = gaussian_filter(source, 1), gaussian_filter(target, 1)
    expected = target.ravel()[is_inside] - target.ravel()[is_inside].mean()
    rotations = [
        np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
        for angle in np.radians(np.arange(0, 90, 10))
    ]
    warped = stack_orientations(np.stack([warp_image(source, matrix) for matrix in rotations]))
    scores = warped.reshape(-1, size**2)[:, is_inside] @ expected
    rotation, orientation = divmod(int(scores.argmax()), len(ORIENTATIONS))
    return np.asarray(rotations[rotation] @ ORIENTATIONS[orientation])


def refine_transform(
    source: np.ndarray, target: np.ndarray, transform: np.ndarray, max_iterations: int
) -> np.ndarray:
    """Improve `transform` by inverse compositional Gauss-Newton steps, with gain and bias."""
    size = len(target)
    source, target = gaussian_filter(source, 1), gaussian_filter(target, 1)
    target = (target - target.mean()) / (target.std() + 1e-3)
    y_gradient, x_gradient = (size * gradient.ravel() for gradient in np.gradient(target))
    coordinates = _create_coordinates(size)
    jacobian = np.vstack(
        [x_gradient * coordinates, y_gradient * coordinates, target.ravel(), coordinates[2]]
    )
    for iteration in range(max_iterations):
        warped = warp_image(source, transform).ravel()
        is_valid = np.isfinite(warped)
        if is_valid.mean() < MIN_OVERLAP:
            break
        rows = jacobian * is_valid
        hessian = rows @ rows.T
        # Damping fixes the parameters that the image does not constrain, as along stripes.
        hessian[range(6), range(6)] += 1e-4 * hessian.trace()
        hessian[range(8), range(8)] += 1e-6
        solution = np.linalg.solve(hessian, rows @ np.where(is_valid, warped, 0))
        values = warped[is_valid]
        unexplained = (values - (solution @ rows)[is_valid]).var() / (values.var() + 1e-6)
        if solution[6] < 1e-3 or unexplained > MAX_UNEXPLAINED_VARIANCE * (1 if iteration else 2):
            break
        step = (solution[:6] / solution[6]).clip(-0.1, 0.1)
        transform = transform @ np.linalg.inv(np.eye(3) + np.append(step, [0, 0, 0]).reshape(3, 3))
        if np.abs(step).max() * size < 0.03:
            break
    return transform


@cache
def _create_coordinates(size: int) -> np.ndarray:
    y, x = (np.indices((size, size)).reshape(2, -1) + 0.5) / size - 0.5
    return np.stack([x, y, np.ones_like(x)])
