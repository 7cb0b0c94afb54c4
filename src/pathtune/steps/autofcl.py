"""Searches for the head on the adapted network's features."""

from pathtune.core.params import Params
from pathtune.core.paths import ProjectPaths
from pathtune.networks.head_inputs import BlockFeatures
from pathtune.search.autofcl.space import get_original_head
from pathtune.search.autofcl.trials import Trial, save_trials
from pathtune.search.context import StepContext
from pathtune.training.backbone_artifacts import read_backbone_name
from pathtune.training.probe import fit_probe


def run_autofcl(paths: ProjectPaths, params: Params, context: StepContext) -> None:
    features = BlockFeatures.load(paths.pathnet)
    trials: list[Trial] = []
    if params.autofcl.enabled:
        context.start_keras()
        from pathtune.search.autofcl.search import search_head

        original_head = get_original_head(read_backbone_name(paths.backbone))
        head, trials = search_head(features, params.autofcl, params.seed, context, original_head)
    else:
        head = fit_probe(features.last).to_head()
    head.save(paths.autofcl)
    save_trials(paths.autofcl / "trials.csv", trials)
