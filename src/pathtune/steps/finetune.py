"""Trains the searched geopath and head, saves the best candidate, and then evaluates it."""

import shutil
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pathtune.core.arrays import Splits
from pathtune.core.candidates import FINETUNED, LINEAR_PROBE, SEARCHED_HEAD
from pathtune.core.geopath import create_top_geopath, format_geopath, truncate_geopath
from pathtune.core.params import Params
from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import read_json, write_json, write_records
from pathtune.datasets.entries import TEST
from pathtune.datasets.images.decoder import load_decoder
from pathtune.datasets.manifest import read_evaluation_split
from pathtune.datasets.training_images import TRAINING_IMAGES_FILE_NAME
from pathtune.networks.head_inputs import BlockFeatures
from pathtune.networks.heads import LINEAR_HEAD, run_head
from pathtune.search.context import StepContext
from pathtune.search.pathnet.results import GeopathWeights
from pathtune.search.time_budget import FinetunePlan
from pathtune.steps.label_issues import write_label_issues
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.trained_head import TrainedHead

if TYPE_CHECKING:
    from pathtune.training.finetuning import Candidate


def run_finetune(paths: ProjectPaths, params: Params, context: StepContext) -> None:
    context.start_keras()
    from pathtune.steps.evaluate import evaluate_model
    from pathtune.steps.model_selection import save_model, select_candidate

    backbone = BackboneArtifacts.load(paths.backbone)
    candidates, plan = train_candidates(paths, backbone, params, context)
    selected = select_candidate(candidates, params.finetune)
    data, decoder = Splits.load(paths.prepared), load_decoder(paths.prepared)
    classes = read_json(paths.prepared / "classes.json")
    shipped, count = candidates[selected], plan.max_reference_count
    save_model(backbone, shipped, data, classes, decoder, paths.model, count)
    shutil.copyfile(*(path / TRAINING_IMAGES_FILE_NAME for path in (paths.prepared, paths.model)))
    blocks = candidates[SEARCHED_HEAD].blocks or backbone.features.last_block
    write_label_issues(paths, data, backbone.features.select_blocks(blocks)[0], classes)
    evaluate_model(paths, backbone, candidates, selected, context.callbacks.progress)


def train_candidates(
    paths: ProjectPaths, backbone: BackboneArtifacts, params: Params, context: StepContext
) -> tuple[dict[str, Candidate], FinetunePlan]:
    """The candidates by name, the simplest first. It reads no test image."""
    from pathtune.networks.blocks import create_block_network
    from pathtune.training.finetuning import Candidate, EpochMetrics, finetune
    from pathtune.training.loop import TrainState

    def create_candidate(
        adapted: GeopathWeights, head: TrainedHead, features: BlockFeatures
    ) -> Candidate:
        network, inputs = backbone.network, head.inputs
        network = create_block_network(network, inputs)[0] if inputs else network
        # Genes above the head's highest block are dropped.
        count = len(network.genes)
        weights = (*adapted.merge(backbone.network.pretrained)[:count], head.weights)
        state = TrainState(truncate_geopath(adapted.geopath, count + 1), head.head, weights)
        blocks = inputs.blocks if inputs else None
        cached, _ = features.select_blocks(blocks or features.last_block)
        return Candidate(
            network, state, head.score, blocks, None, cached.train.inputs, cached.validation.inputs
        )

    data, adapted = Splits.load(paths.prepared), GeopathWeights.load(paths.pathnet)
    adapted_features, head_gene = BlockFeatures.load(paths.pathnet), len(adapted.geopath) - 1
    classifier = adapted.changed[head_gene]
    frozen = GeopathWeights(create_top_geopath(head_gene + 1, 0), {head_gene: classifier})
    if params.finetune.head == "autofcl":
        head = TrainedHead.load(paths.autofcl)
    else:
        features = adapted_features.last
        logits, _ = run_head(LINEAR_HEAD, classifier, np.asarray(features.validation.inputs))
        head = TrainedHead(LINEAR_HEAD, classifier, features.score_logits(np.asarray(logits)))
    candidates = {
        LINEAR_PROBE: create_candidate(frozen, backbone.probe.to_head(), backbone.features),
        SEARCHED_HEAD: create_candidate(adapted, head, adapted_features),
    }
    split, test_paths = read_evaluation_split(paths.prepared)
    # Without a test split, the validation images evaluate the shipped model.
    can_refit = params.finetune.refit and params.finetune.ship == "best" and split == TEST
    best_score = max((one.score for one in candidates.values()), key=lambda score: score.rank)
    initial = candidates[SEARCHED_HEAD]
    batch_size = params.training.batch_size
    plan = context.budget.plan_finetuning(initial.network, data, batch_size, len(test_paths))
    if adapted.is_upper_bound:
        initial = _replace_geopath(initial, plan.max_adjustable_genes)
    finetuned, history = finetune(
        backbone,
        data,
        initial,
        params,
        context.callbacks,
        plan.deadline,
        best_score if can_refit else None,
        plan.step_count,
    )
    write_records(paths.finetune / "epochs.csv", EpochMetrics, history)
    if not adapted.changes_features:
        candidates[SEARCHED_HEAD] = _replace_geopath(initial, 0)
    settings = {
        "learning_rate": (finetuned or initial).learning_rate,
        "flips": backbone.flips if params.training.flips == "auto" else params.training.flips,
        "geopath": format_geopath((finetuned or candidates[SEARCHED_HEAD]).state.geopath),
    }
    write_json(paths.finetune / "settings.json", settings)
    return candidates | {FINETUNED: finetuned} if finetuned else candidates, plan


def _replace_geopath(candidate: Candidate, adjustable_count: int) -> Candidate:
    geopath = create_top_geopath(len(candidate.state.geopath), adjustable_count)
    return replace(candidate, state=replace(candidate.state, geopath=geopath))
