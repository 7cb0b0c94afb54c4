"""Selects and saves the backbone, with its features and their linear probe."""

from pathtune.core.arrays import Splits
from pathtune.core.params import Params
from pathtune.core.paths import ProjectPaths
from pathtune.datasets.manifest import read_evaluation_split
from pathtune.search.context import StepContext


def run_backbone(paths: ProjectPaths, params: Params, context: StepContext) -> None:
    context.start_keras()
    from pathtune.networks.backbones import load_backbone
    from pathtune.networks.network import Network
    from pathtune.networks.verification import verify_network
    from pathtune.search.backbone import select_backbone

    data, settings = Splits.load(paths.prepared), params.backbone
    image_size = data.train.inputs.shape[1]
    weights = settings.weights and str(paths.resolve_input(settings.weights))

    def load_network(name: str, input_size: int) -> Network:
        name = str(paths.resolve_input(name)) if name in settings.files else name
        model = load_backbone(name, image_size, weights, settings.pooling, input_size)
        network = Network(model, settings.precision)
        verify_network(network, name)
        return network

    test_count = len(read_evaluation_split(paths.prepared)[1])
    backbone = select_backbone(settings, load_network, data, params.seed, context, test_count)
    backbone.save(paths.backbone)
