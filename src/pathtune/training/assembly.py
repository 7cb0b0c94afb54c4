"""A `TrainState` as a stock Keras model."""

import keras

from pathtune.networks.heads import attach_head
from pathtune.networks.initializers import skip_random_initializers
from pathtune.networks.network import Network
from pathtune.training.loop import TrainState


@skip_random_initializers()
def assemble_model(network: Network, state: TrainState, temperature: float) -> keras.Model:
    """A float32 model from pixels to calibrated probabilities.

    It shares its layers with `network.model`, whose variables receive `state.weights`.
    `network.pretrained` keeps the original ones.
    """
    for gene, weights in zip(network.genes, state.weights[:-1], strict=True):
        for key, variable in gene.named_variables.items():
            variable.assign(weights[key])
    backbone = network.model
    probabilities = attach_head(backbone.outputs[0], state.head, state.weights[-1], temperature)
    return keras.Model(backbone.inputs[0], probabilities, name="classifier")
