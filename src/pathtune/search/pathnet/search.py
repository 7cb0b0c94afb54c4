"""Runs the tournament over which layers to tune."""

from dataclasses import replace

from pathtune.core.arrays import Splits, sample_stratified_rows
from pathtune.core.callbacks import MetricsCallback
from pathtune.core.geopath import Geopath, list_adjustable_genes
from pathtune.core.metrics import DIVERGED
from pathtune.core.params import PathNetParams, TrainingParams
from pathtune.networks.network import Network
from pathtune.networks.weights import Weights, reinitialize_weights
from pathtune.search.context import StepContext
from pathtune.search.pathnet.evaluator import GeopathEvaluator
from pathtune.search.pathnet.initialization import (
    create_fixed_geopath,
    create_search_rng,
    create_tournament,
    initialize_classifier,
)
from pathtune.search.pathnet.results import GeopathResult, GeopathWeights
from pathtune.search.pathnet.tournament import update_bank
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.loop import CURVE_NAMES
from pathtune.training.trainer_factory import create_trainer

# Contenders are scored on this many validation images, or 3 a class if that is more.
JUDGED_IMAGE_COUNT = 512


def search_geopath(
    backbone: BackboneArtifacts,
    data: Splits,
    params: PathNetParams,
    training: TrainingParams,
    seed: int,
    context: StepContext,
) -> tuple[GeopathWeights, list[GeopathResult]]:
    network, rng, callbacks = backbone.network, create_search_rng(seed), context.callbacks
    gene_count, bank = len(network.genes) + 1, network.pretrained
    if params.bank == "random":
        bank = tuple(reinitialize_weights(weights, rng) for weights in bank)
    bank = (*bank, initialize_classifier(backbone.probe, params, rng))
    if not params.enabled:
        return _select_changed(create_fixed_geopath(params, gene_count, rng), bank, network), []
    judged_count = max(JUDGED_IMAGE_COUNT, 3 * data.class_count)
    rows = sample_stratified_rows(data.validation.labels, judged_count, seed)
    judged = Splits(data.train, data.validation.select_rows(rows))
    trainer = create_trainer(backbone, judged, training, (seed, 1), share_compiled_steps=True)
    evaluator = GeopathEvaluator(trainer, params, training.schedule)
    evaluate = context.open_executor().create_mapper(evaluator.evaluate_geopath)
    plan = context.budget.plan_layer_search(
        network, data, trainer.loader.batch_size, evaluator.step_count, len(rows)
    )
    tournament = create_tournament(params, gene_count, plan.max_adjustable_genes, rng)
    tournament, bank, results = callbacks.checkpoints.load_checkpoint(
        (tournament, bank, list[GeopathResult]())
    )
    generation_seconds, bout_count = plan.generation_seconds, 2 * params.generations
    for generation in range(len(results) // 2 + 1, params.generations + 1):
        if generation_seconds > plan.deadline.remaining_seconds:
            callbacks.progress.log_message(
                f"The time limit leaves room for {generation - 1} generations."
            )
            break
        started_at = plan.deadline.clock()
        callbacks.progress.update_progress("Searching layers", len(results), bout_count)
        geopaths, trained, curves = tournament.ask(), [], []
        for weights, result, losses in evaluate(
            (generation, geopath, bank) for geopath in geopaths
        ):
            trained.append(weights)
            curves.append(losses)
            results.append(result)
            callbacks.progress.update_progress("Searching layers", len(results), bout_count)
        winner = tournament.tell(results[-2].score, results[-1].score)
        loser = 1 - winner
        bank = update_bank(bank, geopaths[winner], trained[winner], geopaths[loser], trained[loser])
        results[winner - 2] = replace(results[winner - 2], won=True)
        for index, losses in enumerate(curves):
            _log_contender(results[index - 2], "ab"[index], losses, callbacks.metrics)
        values = {name: getattr(results[winner - 2], name) for name in CURVE_NAMES}
        callbacks.metrics.log_metrics(
            generation, values | {"adjustable_genes": sum(tournament.best)}
        )
        callbacks.checkpoints.save_checkpoint((tournament, bank, results))
        generation_seconds = plan.deadline.clock() - started_at
    if diverged_count := sum(result.validation_loss == DIVERGED.loss for result in results):
        callbacks.progress.log_message(
            f"{diverged_count} bouts diverged and were discarded. Lower training.learning_rate."
        )
    callbacks.progress.log_message(
        f"The geopath adjusts {sum(tournament.best)} of {gene_count} genes."
    )
    return _select_changed(tournament.best, bank, network), results


def _log_contender(
    result: GeopathResult, letter: str, losses: list[float], metrics: MetricsCallback
) -> None:
    settings = {
        "generation": result.generation,
        "geopath": result.geopath,
        "adjustable_genes": result.geopath.count("1"),
        "lowest_adjustable_gene": result.geopath.index("1"),
        "won": result.won,
    }
    values = {name: getattr(result, name) for name in CURVE_NAMES}
    name = f"contender {result.generation}{letter}"
    metrics.log_trial(name, settings, values, {"step_training_loss": losses})


def _select_changed(geopath: Geopath, bank: Weights, network: Network) -> GeopathWeights:
    pretrained = dict(enumerate(network.pretrained))
    genes = list_adjustable_genes(geopath)
    return GeopathWeights(geopath, {g: bank[g] for g in genes if bank[g] is not pretrained.get(g)})
