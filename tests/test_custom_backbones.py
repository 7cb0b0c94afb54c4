"""A user's .keras file computes what Keras computes, without its classifier."""

import socket

import keras
import numpy as np
import pytest
from keras import layers

from pathtune.core.errors import PathtuneError
from pathtune.networks import kernels
from pathtune.networks.backbones import load_backbone
from pathtune.networks.fusion import has_fused_form
from pathtune.networks.network import Network
from pathtune.networks.verification import create_check_images, verify_network

PIXELS = create_check_images(32, 3)


def create_token_model(transform):
    keras.utils.set_random_seed(0)
    pixels = keras.Input((32, 32, 3))
    patches = layers.Conv2D(8, 8, 8)(layers.Rescaling(1 / 64, -2)(pixels))
    model = keras.Model(pixels, layers.Flatten()(transform(layers.Reshape((16, 8))(patches))))
    rng = np.random.default_rng(0)
    for variable in model.trainable_weights:
        variable.assign(variable + rng.uniform(-0.2, 0.2, variable.shape))
    return model


def attend(**options):
    return lambda x: layers.MultiHeadAttention(2, 4, **options)(x, x)


@pytest.mark.parametrize(
    "transform",
    [
        attend(),
        attend(use_bias=False, value_dim=3, dropout=0.5),
        attend(use_gate=True),
        attend(sliding_window=2),
        attend(output_shape=(2, 3)),
        lambda x: layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True),
        layers.LayerNormalization(axis=(1, 2)),
        layers.LayerNormalization(center=False),
        lambda x: layers.Dense(4, lora_rank=2)(x),
        lambda x: layers.Conv2D(4, 2, lora_rank=2)(layers.Reshape((4, 4, 8))(x)),
    ],
)
def test_every_layer_configuration_matches_keras(transform):
    model = create_token_model(transform)
    network = Network(model)
    actual = network.infer(network.pretrained, PIXELS, 0, network.end)
    np.testing.assert_allclose(actual, model(PIXELS), atol=1e-3, rtol=1e-3)


def test_the_default_configurations_are_fused():
    defaults = (
        layers.Conv2D(4, 3),
        layers.Dense(4),
        layers.BatchNormalization(),
        layers.LayerNormalization(),
        layers.MultiHeadAttention(2, 4),
    )
    assert [layer for layer in defaults if not has_fused_form(layer)] == []


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_network_that_differs_from_keras_is_refused(monkeypatch, precision):
    model = create_token_model(attend(sliding_window=2))
    verify_network(Network(model, precision))
    monkeypatch.setattr(kernels, "has_fused_form", lambda layer: True)
    with pytest.raises(PathtuneError, match="differs from Keras"):
        verify_network(Network(model, precision))


@pytest.mark.parametrize("form", ["sequential", "functional", "nested"])
@pytest.mark.parametrize(
    "create_head",
    [
        lambda: [],
        lambda: [layers.Dense(3, "softmax")],
        lambda: [layers.Dense(1, "sigmoid")],
        lambda: [layers.Dropout(0.2), layers.Dense(3)],
        lambda: [layers.Dense(5, "relu"), layers.Dense(3), layers.Softmax()],
        lambda: [keras.Sequential([layers.Dense(3), layers.Activation("softmax")])],
        lambda: [
            layers.Reshape((1, 1, 6)),
            layers.Conv2D(3, 1),
            layers.Flatten(),
            layers.Softmax(),
        ],
    ],
)
def test_a_finished_classifier_gives_its_pooled_features(tmp_path, create_head, form):
    body = [layers.Rescaling(1 / 255), layers.Conv2D(6, 3), layers.GlobalMaxPooling2D()]
    model = keras.Sequential([keras.Input((32, 32, 3)), *body, *create_head()])
    if form == "functional":
        model = keras.Model(model.inputs[0], model.outputs[0])
    elif form == "nested":
        pixels = keras.Input((32, 32, 3))
        model = keras.Model(pixels, model(pixels))
    model.save(tmp_path / "classifier.keras")
    load_backbone(str(tmp_path / "classifier.keras"), 32).save(tmp_path / "backbone.keras")
    network = Network(keras.saving.load_model(tmp_path / "backbone.keras"))
    actual = network.infer(network.pretrained, PIXELS, 0, network.end)
    np.testing.assert_allclose(actual, body[2](body[1](body[0](PIXELS))), atol=1e-5)


def test_a_stalled_download_times_out(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pathtune.networks.backbones.DOWNLOAD_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        monkeypatch.setattr("keras.src.applications.mobilenet.BASE_WEIGHT_PATH", address)
        with pytest.raises(PathtuneError, match="timed out"):
            load_backbone("mobilenet", 128)
    assert socket.getdefaulttimeout() is None
