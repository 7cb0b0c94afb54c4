import keras
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from keras import layers, ops

from pathtune.networks import kernels
from pathtune.networks.backend import compute_value_and_grad
from pathtune.networks.network import Network

pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))


@given(pairs, pairs, st.booleans(), st.booleans(), st.sampled_from([1, 2]))
@example((2, 2), (3, 3), False, False, 1)
@example((1, 3), (4, 2), False, False, 2)
@example((2, 3), (4, 4), True, False, 1)
def test_the_convolution_for_avx2_and_its_gradients_match_keras(grid, size, tiled, ragged, groups):
    strides = (size[0], size[0]) if tiled else (1, 1)
    layer = layers.Conv2D(4, strides if tiled else size, strides, "same", groups=groups)
    rng = np.random.default_rng(0)
    shapes = (3, *(np.multiply(grid, strides) + ragged), 2), (*layer.kernel_size, 2 // groups, 4)
    inputs = [ops.convert_to_tensor(rng.normal(size=shape), "float32") for shape in shapes]

    def results(convolve):
        def loss(pair):
            y = convolve(*pair)
            return ops.sum(ops.sin(y)), y

        # TensorFlow has no gradient of a grouped convolution on every CPU.
        if groups > 1:
            return [convolve(*inputs)]
        (_, y), gradients = compute_value_and_grad(loss, inputs)
        return y, *gradients

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "uses_avx2_kernels", lambda: True)
        actual = results(lambda x, kernel: kernels.convolve(layer, x, kernel))
    for one, expected in zip(actual, results(layer.convolution_op), strict=True):
        np.testing.assert_allclose(one, expected, atol=1e-3)


def test_an_images_features_do_not_depend_on_its_batch():
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(128, 3, strides, "same") for strides in (2, 2, 1)]
    pixels = keras.Input((12, 12, 3))
    features = keras.Sequential([*stack, layers.GlobalAveragePooling2D()])(pixels)
    network = Network(keras.Model(pixels, features))
    images = np.random.default_rng(0).integers(0, 256, (32, 12, 12, 3), np.uint8)
    together = network.infer(network.pretrained, images, 0, network.end)
    for count in (1, 3, 23):
        alone = network.infer(network.pretrained, images[-count:], 0, network.end)
        assert alone.tobytes() == together[-count:].tobytes()
