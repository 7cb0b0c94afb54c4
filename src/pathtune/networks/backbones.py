"""Pretrained networks as models from RGB pixels in 0..255 to feature vectors."""

import os
import socket
from contextlib import nullcontext
from pathlib import Path
from textwrap import shorten
from typing import Any

import keras
import numpy as np
from keras import layers

from pathtune.core.errors import PathtuneError
from pathtune.core.model_card import ModelCard
from pathtune.core.output_suppression import suppress_output
from pathtune.core.params import BACKBONES, is_local_backbone
from pathtune.networks._compat import get_producer
from pathtune.networks.classifier_head import remove_head
from pathtune.networks.hub import load_from_hub
from pathtune.networks.initializers import skip_random_initializers

DOWNLOAD_TIMEOUT_SECONDS = 30


def load_backbone(
    name: str,
    image_size: int,
    weights: str | None = None,
    pooling: str = "average",
    input_size: int | None = None,
) -> keras.Model:
    """A listed backbone, an hf:// preset, a model directory, or a .keras file on pixels in 0..255.

    The model takes images of `image_size`, and downscales them to `input_size` if that is given.
    """
    pixels = keras.Input((image_size, image_size, 3), name="pixels")
    size, scaling = input_size or image_size, None
    if is_local_backbone(name):
        body = _load_local_body(Path(name))
    else:
        body, scaling = _load_pretrained_body(name, weights, size)
    height, width = body.inputs[0].shape[1:3]
    x = _resize(pixels, height or size, width or size)
    x = scaling(x) if scaling else x
    # A Sequential model has no `input`.
    inputs = (
        x if isinstance(body, keras.Sequential) else keras.tree.pack_sequence_as(body.input, [x])
    )
    x = keras.tree.flatten(body(inputs))[0]
    if pooling == "flatten" and None in x.shape[1:]:
        # DINOv3 and Swin do not state their number of tokens.
        blank = np.zeros((1, image_size, image_size, 3), np.float32)
        x = layers.Reshape(keras.Model(pixels, x)(blank).shape[1:], name="fixed_shape")(x)
    return keras.Model(pixels, pool_features(x, pooling), name="backbone")


@skip_random_initializers()
def load_model(path: Path) -> keras.Model:
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:
        raise PathtuneError(f"Cannot load {path} as a Keras model in safe mode: {error}") from error


def _load_local_body(path: Path) -> keras.Model:
    if path.is_dir():
        ModelCard.load(path)
        path /= "model.keras"
    return remove_head(load_model(path))


def _resize(x: Any, height: int, width: int) -> Any:
    """Pooling prevents aliasing: antialiased `Resizing` has no XLA kernel and does not export."""
    if (factor := x.shape[1] // max(height, width)) > 1:
        x = layers.AveragePooling2D(factor, name="downscale_pool")(x)
    is_done = x.shape[1:3] == (height, width)
    return x if is_done else layers.Resizing(height, width, name="downscale")(x)


@skip_random_initializers()
def _load_pretrained_body(name: str, weights: str | None, size: int) -> tuple[keras.Model, Any]:
    """The network, and the layer that scales pixels as in its pretraining."""
    origin = BACKBONES.get(name, name)
    # A file, unlike a directory, holds the weights of keras.applications.
    if name == "inception_v3" and weights and Path(weights).is_file():
        origin = "InceptionV3"
    try:
        if origin.startswith("hf://"):
            loaded = load_from_hub(origin, weights, size)
            return loaded.body, layers.Rescaling(loaded.scale, loaded.offset, name="preprocess")
        body = _load_application(origin, weights or "imagenet", size)
        # The listed families all take pixels in -1..1. Others do not.
        return body, layers.Rescaling(1 / 127.5, -1.0, name="preprocess")
    except Exception as error:
        raise PathtuneError(
            f"Could not load the pretrained weights of {origin}: {shorten(str(error), 400)}\n"
            "Check the name, data.image_size and the connection, or name a local copy in "
            "backbone.weights."
        ) from error


def _load_application(name: str, weights: str, size: int) -> keras.Model:
    """Keras downloads without a timeout, and prints its progress bar even into a log."""
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT_SECONDS)
    try:
        with nullcontext() if os.isatty(1) else suppress_output():
            build = getattr(keras.applications, name)
            return build(include_top=False, weights=weights, input_shape=(size, size, 3))
    finally:
        socket.setdefaulttimeout(previous_timeout)


def pool_features(x: Any, pooling: str, prefix: str = "") -> Any:
    if pooling == "flatten":
        return layers.Flatten(name=f"{prefix}features")(x)
    if len(x.shape) == 4:
        return layers.GlobalAveragePooling2D(name=f"{prefix}features")(x)
    if len(x.shape) == 3:
        # The class token beside the mean of all tokens.
        mean = layers.GlobalAveragePooling1D(name=f"{prefix}mean_token")(x)
        first = x[:, 0]
        # An automatic name can equal one in a model that was loaded from a file.
        get_producer(first)[0].name = f"{prefix}class_token"
        return layers.Concatenate(name=f"{prefix}features")([first, mean])
    return x
