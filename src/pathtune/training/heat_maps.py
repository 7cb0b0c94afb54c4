"""Where in an image the evidence for a class lies (Grad-CAM; Selvaraju et al., 2017)."""

import math

import numpy as np
from keras import ops

from pathtune.networks.backend import compile_function, compute_value_and_grad, uses_xla
from pathtune.networks.heads import run_head
from pathtune.networks.network import Network
from pathtune.networks.weights import GeneWeights, Tensor
from pathtune.training.loop import TrainState


def compute_heat_maps(
    network: Network, state: TrainState, images: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """A coarse square map in 0..1 for each image and its class."""
    nodes = network.graph.nodes
    # In a grid of 2 x 2, one cell sees most of the image and would always be the maximum.
    spatial_cuts = [
        cut_index
        for cut_index in network.graph.cuts
        if cut_index and math.prod(size or 16 for size in nodes[cut_index - 1].shape[:-1]) >= 16
    ]
    cut_index = max(spatial_cuts, default=0)
    activations = network.infer(state.weights, images, 0, cut_index).astype(np.float32)
    upper_weights = {
        gene: state.weights[gene] for gene in network.list_genes_between(cut_index, network.end)
    }

    def compute_gradient(weights: dict[int, GeneWeights], head: GeneWeights, x: Tensor) -> Tensor:
        def compute_class_logit(x: Tensor) -> tuple[Tensor, None]:
            features, _ = network.run(weights, x, cut_index, network.end, differentiated=True)
            logits, _ = run_head(state.head, head, features)
            return ops.sum((logits - ops.mean(logits, 1, True)) * one_hot), None

        return compute_value_and_grad(compute_class_logit, x)[1]

    one_hot = np.eye(state.weights[-1]["output.bias"].shape[0], dtype=np.float32)[classes]
    # Under XLA, an eager call would compile each operation separately.
    compute = compile_function(compute_gradient) if uses_xla() else compute_gradient
    gradient = compute(upper_weights, state.weights[-1], ops.convert_to_tensor(activations))
    shape = len(images), -1, activations.shape[-1]
    # A transformer's class token comes before its square of patches.
    side = math.isqrt(activations.reshape(shape).shape[1])
    values, gradients = (
        np.asarray(x).reshape(shape)[:, -(side**2) :] for x in (activations, gradient)
    )
    maps = np.einsum("npc,nc->np", values, gradients.mean(axis=1))
    maps -= maps.min(axis=1, keepdims=True)
    return np.asarray(maps / maps.max(axis=1, keepdims=True).clip(min=1e-12)).reshape(
        -1, side, side
    )
