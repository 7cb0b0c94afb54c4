"""Checks that a `Network` computes what its Keras model does."""

import numpy as np
from keras import ops
from PIL import Image

from pathtune.core.errors import PathtuneError
from pathtune.core.params import BACKBONES
from pathtune.networks._compat import list_sublayers
from pathtune.networks.backend import disable_tf32, uses_xla
from pathtune.networks.network import Network

# Relative to the norm of the output.
FLOAT32_TOLERANCE, HALF_PRECISION_TOLERANCE = 0.01, 0.05


def create_check_images(size: int, count: int) -> np.ndarray:
    """Random colour fields, from coarse to fine."""
    rng = np.random.default_rng(0)
    grids = (rng.integers(0, 256, (3**n, 3**n, 3), np.uint8) for n in range(1, count + 1))
    return np.array([Image.fromarray(grid).resize((size, size)) for grid in grids])


def verify_network(network: Network, backbone_name: str = "") -> None:
    # The check would cost two compilations, and `benchmarks.reference_features` covers these.
    if backbone_name in BACKBONES and uses_xla():
        return
    model = network.model
    network = network if network.dtype == "float32" else Network(model)
    pixels = create_check_images(model.inputs[0].shape[1], 2)
    # Under XLA, an eager call would compile each operation separately.
    predict = model.predict_on_batch if uses_xla() else model
    with disable_tf32():
        expected = np.asarray(ops.cast(predict(pixels), "float32"), np.float64)
    actual = network.infer(network.pretrained, pixels, 0, network.end)
    is_float32 = all(layer.compute_dtype == "float32" for layer in list_sublayers(model))
    tolerance = FLOAT32_TOLERANCE if is_float32 else HALF_PRECISION_TOLERANCE
    error = np.linalg.norm(actual - expected) / (np.linalg.norm(expected) + 1e-30)
    if not error <= tolerance:
        raise PathtuneError(
            f"pathtune cannot run the network {model.name!r}: its output differs from Keras's by a "
            f"relative error of {error:.2g}, and the tolerance is {tolerance}. Layers that use "
            "masks, or that are random in inference mode, are not supported."
        )
