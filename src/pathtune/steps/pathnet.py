"""Searches for the layers to tune, and saves the adapted network's weights and features."""

from pathtune.core.arrays import Splits
from pathtune.core.params import Params
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import write_records
from pathtune.networks.head_inputs import BlockFeatures
from pathtune.search.context import StepContext
from pathtune.search.pathnet import initialization
from pathtune.search.pathnet.results import GeopathResult, GeopathWeights
from pathtune.training.backbone_artifacts import BackboneArtifacts, read_gene_names
from pathtune.training.probe import Probe


def run_pathnet(paths: ProjectPaths, params: Params, context: StepContext) -> None:
    gene_names, features = read_gene_names(paths.backbone), BlockFeatures.load(paths.backbone)
    results: list[GeopathResult] = []
    if params.pathnet.enabled or params.pathnet.bank == "random":
        context.start_keras()
        from pathtune.networks.blocks import create_block_network
        from pathtune.networks.features import extract_split_features
        from pathtune.search.pathnet.search import search_geopath

        data, backbone = Splits.load(paths.prepared), BackboneArtifacts.load(paths.backbone)
        adapted, results = search_geopath(
            backbone, data, params.pathnet, params.training, params.seed, context
        )
        if adapted.changes_features:
            (network, widths), progress = (
                create_block_network(backbone.network),
                context.callbacks.progress,
            )
            weights = adapted.merge(network.pretrained)
            features = BlockFeatures(
                extract_split_features(network, weights, data, progress), widths
            )
    else:
        rng, probe = initialization.create_search_rng(params.seed), Probe.load(paths.backbone)
        classifier = initialization.initialize_classifier(probe, params.pathnet, rng)
        geopath = initialization.create_fixed_geopath(params.pathnet, len(gene_names), rng)
        adapted = GeopathWeights(
            geopath, {len(geopath) - 1: classifier}, params.pathnet.tune == "auto"
        )
    adapted.save(paths.pathnet, gene_names)
    write_records(paths.pathnet / "generations.csv", GeopathResult, results)
    features.save(paths.pathnet)
