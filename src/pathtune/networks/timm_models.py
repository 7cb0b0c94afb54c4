"""Architectures that KerasHub cannot convert from timm, built from stock Keras layers.

Each layer has the name of its timm module, so that one loader serves them all.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers
from safetensors.numpy import load_file

# For each Keras weight, the name of the PyTorch parameter or buffer.
_TORCH_NAMES = {
    "kernel": "weight",
    "gamma": "weight",
    "bias": "bias",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}
_KERNEL_AXES = {
    layers.Conv2D: (2, 3, 1, 0),
    layers.DepthwiseConv2D: (2, 3, 0, 1),
    layers.Dense: (1, 0),
}
CONVNEXT_TINY_STAGES = ((96, 3), (192, 3), (384, 9), (768, 3))


def load_timm_model(architecture: str, size: int, weights_file: Path) -> keras.Model:
    """`architecture` is a key of `BUILDERS`. The model outputs its last feature map."""
    pixels = keras.Input((size, size, 3))
    model = keras.Model(pixels, BUILDERS[architecture](pixels), name=architecture)
    arrays = {key: value.astype(np.float32) for key, value in load_file(weights_file).items()}
    for layer in model.layers:
        # Keras has no stock layer for LayerScale, so it is folded into the layer before it.
        scale = arrays.get(layer.name.removesuffix("mlp.fc2") + "gamma", 1)
        for variable in layer.weights:
            value = arrays[f"{layer.name}.{_TORCH_NAMES[variable.name]}"]
            if variable.name == "kernel":
                value = value.transpose(_KERNEL_AXES[type(layer)])
            variable.assign(value * scale)
    return model


def _build_convnext_tiny(x: Any) -> Any:
    def normalize(name: str, x: Any) -> Any:
        return layers.LayerNormalization(epsilon=1e-6, name=name)(x)

    x = normalize("stem.1", layers.Conv2D(CONVNEXT_TINY_STAGES[0][0], 4, 4, name="stem.0")(x))
    for stage, (width, depth) in enumerate(CONVNEXT_TINY_STAGES):
        if stage:
            x = normalize(f"stages.{stage}.downsample.0", x)
            x = layers.Conv2D(width, 2, 2, name=f"stages.{stage}.downsample.1")(x)
        for name in (f"stages.{stage}.blocks.{block}" for block in range(depth)):
            y = layers.DepthwiseConv2D(7, padding="same", name=f"{name}.conv_dw")(x)
            y = layers.Dense(4 * width, "gelu", name=f"{name}.mlp.fc1")(
                normalize(f"{name}.norm", y)
            )
            x = layers.Add()([x, layers.Dense(width, name=f"{name}.mlp.fc2")(y)])
    return normalize("head.norm", layers.GlobalAveragePooling2D(keepdims=True)(x))


def _build_inception_v3(x: Any) -> Any:
    x = _convolve(x, "Conv2d_1a_3x3", 32, 3, 2)
    x = _convolve(_convolve(x, "Conv2d_2a_3x3", 32, 3, is_padded=False), "Conv2d_2b_3x3", 64, 3)
    x = _convolve(layers.MaxPooling2D(3, 2)(x), "Conv2d_3b_1x1", 80)
    x = layers.MaxPooling2D(3, 2)(_convolve(x, "Conv2d_4a_3x3", 192, 3, is_padded=False))
    wide, tall = (1, 7), (7, 1)
    for name, pool_width in (("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64)):
        x = layers.Concatenate()(
            [
                _convolve(x, f"{name}.branch1x1", 64),
                _chain(x, f"{name}.branch5x5", (48, 1), (64, 5)),
                _chain(x, f"{name}.branch3x3dbl", (64, 1), (96, 3), (96, 3)),
                _pool(x, name, pool_width),
            ]
        )
    x = layers.Concatenate()(
        [
            _convolve(x, "Mixed_6a.branch3x3", 384, 3, 2),
            _chain(x, "Mixed_6a.branch3x3dbl", (64, 1), (96, 3), (96, 3, 2)),
            layers.MaxPooling2D(3, 2)(x),
        ]
    )
    for name, n in (("Mixed_6b", 128), ("Mixed_6c", 160), ("Mixed_6d", 160), ("Mixed_6e", 192)):
        double = (n, 1), (n, tall), (n, wide), (n, tall), (192, wide)
        x = layers.Concatenate()(
            [
                _convolve(x, f"{name}.branch1x1", 192),
                _chain(x, f"{name}.branch7x7", (n, 1), (n, wide), (192, tall)),
                _chain(x, f"{name}.branch7x7dbl", *double),
                _pool(x, name, 192),
            ]
        )
    x = layers.Concatenate()(
        [
            _chain(x, "Mixed_7a.branch3x3", (192, 1), (320, 3, 2)),
            _chain(x, "Mixed_7a.branch7x7x3", (192, 1), (192, wide), (192, tall), (192, 3, 2)),
            layers.MaxPooling2D(3, 2)(x),
        ]
    )
    for name in ("Mixed_7b", "Mixed_7c"):
        single, double_name = f"{name}.branch3x3", f"{name}.branch3x3dbl"
        x = layers.Concatenate()(
            [
                _convolve(x, f"{name}.branch1x1", 320),
                *_fork(_chain(x, single, (384, 1)), f"{single}_2"),
                *_fork(_chain(x, double_name, (448, 1), (384, 3)), f"{double_name}_3"),
                _pool(x, name, 192),
            ]
        )
    return x


def _convolve(
    x: Any, name: str, width: int, kernel: Any = 1, stride: int = 1, is_padded: bool = True
) -> Any:
    padding = "same" if is_padded and stride == 1 else "valid"
    x = layers.Conv2D(width, kernel, stride, padding, use_bias=False, name=f"{name}.conv")(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9, name=f"{name}.bn")(x))


def _chain(x: Any, name: str, *arguments: tuple[Any, ...]) -> Any:
    for number, one in enumerate(arguments, start=1):
        x = _convolve(x, f"{name}_{number}", *one)
    return x


def _fork(x: Any, name: str) -> list[Any]:
    return [_convolve(x, f"{name}a", 384, (1, 3)), _convolve(x, f"{name}b", 384, (3, 1))]


def _pool(x: Any, name: str, width: int) -> Any:
    # PyTorch's average includes the padding, and Keras's `same` does not.
    x = layers.AveragePooling2D(3, 1)(layers.ZeroPadding2D(1)(x))
    return _convolve(x, f"{name}.branch_pool", width)


BUILDERS: dict[str, Callable[[Any], Any]] = {
    "inception_v3": _build_inception_v3,
    "convnext_tiny": _build_convnext_tiny,
}
