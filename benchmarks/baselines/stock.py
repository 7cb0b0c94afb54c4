"""What the two baselines in plain Keras share."""

import json
import sys
from pathlib import Path

import keras
import keras_hub
from keras import layers

from pathtune.core.arrays import ArrayDataset
from pathtune.core.params import BACKBONES
from pathtune.networks._compat import has_cpu_feature


def load_inputs() -> tuple[list[ArrayDataset], list[keras.Layer]]:
    """The three splits, and the layer that flips images if the command line asks for one."""
    directory, seed, flips = sys.argv[1:]
    keras.utils.set_random_seed(int(seed))
    if has_cpu_feature("AVX512BF16"):
        keras.config.set_dtype_policy("mixed_bfloat16")
    splits = [ArrayDataset.load(Path(directory), name) for name in ("train", "validation", "test")]
    return splits, [] if flips == "none" else [layers.RandomFlip(flips)]


def load_resnet18() -> tuple[keras.Model, keras.Model]:
    """The pretrained network, and a model from pixels to features around it."""
    converter = keras_hub.layers.ImageConverter.from_preset(BACKBONES["resnet18"])
    body = keras_hub.models.Backbone.from_preset(BACKBONES["resnet18"])
    scaling = layers.Rescaling(converter.scale, converter.offset)
    return body, keras.Sequential([scaling, body, layers.GlobalAveragePooling2D()])


def print_result(recipe: str, validation: float, test: float) -> None:
    row = {"recipe": recipe, "validation_accuracy": validation, "test_accuracy": test}
    print(json.dumps(row), flush=True)
