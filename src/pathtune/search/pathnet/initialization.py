"""The layer search's initial state, from the `pathnet` parameters. No Keras."""

import numpy as np

from pathtune.core.geopath import Geopath, create_top_geopath
from pathtune.core.params import PathNetParams
from pathtune.networks.heads import LINEAR_HEAD, initialize_head
from pathtune.networks.weights import GeneWeights
from pathtune.search.pathnet.tournament import (
    Tournament,
    create_ladder_population,
    create_random_geopath,
    create_random_population,
)
from pathtune.training.probe import Probe
from pathtune.training.trained_head import scale_output_weights


def create_search_rng(seed: int) -> np.random.Generator:
    return np.random.default_rng((seed, 1))


def initialize_classifier(
    probe: Probe, params: PathNetParams, rng: np.random.Generator
) -> GeneWeights:
    if params.classifier == "probe":
        return scale_output_weights(probe.to_head().weights, probe.score)
    width, class_count = probe.kernel.shape
    return initialize_head(LINEAR_HEAD, width, class_count, rng)


def create_fixed_geopath(
    params: PathNetParams, gene_count: int, rng: np.random.Generator
) -> Geopath:
    """The geopath that `pathnet.tune` states."""
    if params.tune == "random":
        return create_random_geopath(gene_count, 0.5, rng)
    count = params.tune if isinstance(params.tune, int) else gene_count * (params.tune != "none")
    return create_top_geopath(gene_count, count)


def create_tournament(
    params: PathNetParams, gene_count: int, max_adjustable: int, rng: np.random.Generator
) -> Tournament:
    is_modified, size = params.tournament == "modified", params.population
    if params.start == "ladder":
        population = create_ladder_population(gene_count, size, max_adjustable)
    else:
        population = create_random_population(gene_count, size, is_modified, rng)
    queue = tuple(range(1, size)) if params.start == "ladder" and is_modified else ()
    margin, is_ladder = params.margin if is_modified else 0.0, params.start == "ladder"
    return Tournament(population, is_modified, rng, queue, margin, avoids_equal_rivals=is_ladder)
