"""Small networks with random weights."""

import keras
import numpy as np
from keras import layers

from pathtune.core.geopath import parse_geopath
from pathtune.core.params import BackboneParams
from pathtune.networks.backbones import load_backbone
from pathtune.networks.heads import LINEAR_HEAD, initialize_head
from pathtune.networks.network import Network
from pathtune.search.backbone import select_backbone
from pathtune.search.context import StepContext
from pathtune.training.finetuning import Candidate
from pathtune.training.loop import TrainState


def tiny_cnn():
    """Four convolutions with BatchNorm, two of them in a nested residual block."""
    keras.utils.set_random_seed(0)

    def unit(x, name, strides=1):
        x = layers.Conv2D(16, 3, strides, "same", use_bias=False, name=name)(x)
        return layers.ReLU()(layers.BatchNormalization(name=f"{name}_norm")(x))

    inner = keras.Input((None, None, 16))
    block = keras.Model(inner, layers.Add()([inner, unit(unit(inner, "first"), "second")]))
    pixels = keras.Input((None, None, 3))
    x = unit(layers.Rescaling(1 / 127.5, -1)(pixels), "stem", 2)
    model = keras.Model(pixels, unit(block(x), "top", 2))
    rng = np.random.default_rng(0)
    for variable in model.weights:
        if variable.name != "kernel":
            variable.assign(variable + rng.uniform(-0.2, 0.2, variable.shape))
    return model


def is_bit_identical(first, second):
    """Whether two genes' weights are equal bit for bit."""
    return first.keys() == second.keys() and all(
        np.asarray(first[key]).tobytes() == np.asarray(second[key]).tobytes() for key in first
    )


def create_train_state(backbone, text, head=LINEAR_HEAD):
    rng = np.random.default_rng(0)
    top = initialize_head(head, 16, 3, rng) if head else backbone.probe.to_head().weights
    return TrainState(parse_geopath(text), head, (*backbone.network.pretrained, top))


def create_probe_candidate(backbone):
    return Candidate(backbone.network, create_train_state(backbone, "11111"), backbone.probe.score)


def create_backbone(path, data):
    network = Network(load_backbone(str(path), data.train.inputs.shape[1]))
    return select_backbone(
        BackboneParams(name=str(path)), lambda *_: network, data, 0, StepContext()
    )
