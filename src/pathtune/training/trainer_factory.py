"""Builds the trainer of the layer search and of fine-tuning from the `training` parameters."""

import numpy as np

from pathtune.core.arrays import Splits
from pathtune.core.params import TrainingParams
from pathtune.networks.network import Network
from pathtune.training.augment import Augmentation
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.data_loader import DataLoader
from pathtune.training.loop import TrainConfig, Trainer

# Learning rates relative to the standard deviation of the kernels, which differs tenfold between
# pretrained models. At a convolutional network's rate, a transformer can end below its own probe.
CONVOLUTION_RATE, TRANSFORMER_RATE = 0.016, 0.004
# A head that does without the last block indicates images far from the pretraining data.
TRUNCATED_RATE_FACTOR = 2


def estimate_learning_rate(network: Network) -> float:
    kernels = [w for gene in network.pretrained for key, w in gene.items() if "kernel" in key]
    deviation = float(np.median([np.std(kernel) for kernel in kernels]))
    # ConvNeXt has a transformer's blocks, without the attention.
    is_transformer = any(gene.kind in ("attention", "mlp") for gene in network.genes)
    return deviation * (TRANSFORMER_RATE if is_transformer else CONVOLUTION_RATE)


def resolve_learning_rate(
    params: TrainingParams, backbone: BackboneArtifacts, network: Network
) -> float:
    if params.learning_rate != "auto":
        return params.learning_rate
    is_truncated = len(network.genes) < len(backbone.network.genes)
    return estimate_learning_rate(network) * (TRUNCATED_RATE_FACTOR if is_truncated else 1)


def create_trainer(
    backbone: BackboneArtifacts,
    data: Splits,
    params: TrainingParams,
    seed: tuple[int, ...],
    share_compiled_steps: bool = False,
    network: Network | None = None,
) -> Trainer:
    """`network` replaces the backbone's own, for a head that reads other blocks."""
    network = network or backbone.network
    flips = backbone.flips if params.flips == "auto" else params.flips
    augmentation = Augmentation(flips, params.shift, params.zoom, params.rotation)
    cache_bytes = params.cache_megabytes * 10**6
    loader = DataLoader(network, data, params.batch_size, seed, augmentation, cache_bytes)
    rate = resolve_learning_rate(params, backbone, network)
    rates = rate * params.layer_decay ** np.linspace(1, 0, len(network.genes) + 1)
    # Adam changes a logit in proportion to the number of features.
    rates[-1] *= min(1, backbone.network.feature_count / network.feature_count)
    train_batch_norm = params.batch_norm == "train"
    config = TrainConfig(rates.tolist(), "adam", params.label_smoothing, train_batch_norm)
    return Trainer(loader, config, share_compiled_steps)
