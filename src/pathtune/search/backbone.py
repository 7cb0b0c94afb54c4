"""Selects the backbone and its input size, by linear probes on frozen features."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pathtune.core.arrays import ArrayDataset, Splits, sample_stratified_rows
from pathtune.core.callbacks import ProgressCallback
from pathtune.core.metrics import Score
from pathtune.core.params import BackboneParams
from pathtune.networks.blocks import create_block_network
from pathtune.networks.features import extract_features
from pathtune.networks.head_inputs import BlockFeatures
from pathtune.search.context import StepContext
from pathtune.search.flips import select_flips
from pathtune.search.time_budget import BackboneOption, BackbonePlanner, NetworkLoader
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.probe import fit_probe

# The first round probes this many images of each split, or 3 a class if that is more.
FIRST_ROUND_IMAGE_COUNT = 192
# A candidate is pruned if its expected loss exceeds this multiple of the lowest one.
PRUNING_LOSS_RATIO = 1.2
# Fine-tuning lowers the loss about as `steps ** -exponent`. It gains more where the lower blocks
# beat the last one, which shows that the images are far from the pretraining data.
NEAR_DOMAIN_EXPONENT, FAR_DOMAIN_EXPONENT = 0.05, 0.2
# Runs shorter than the first count gain nothing, and those longer than the second no more.
USEFUL_STEP_RANGE = (30, 2000)
# More steps cannot recover lost detail. A smaller size must keep this fraction of the amount by
# which the probe's loss is below that of guessing.
MIN_RETAINED_INFORMATION = 0.9


class _Candidate:
    """A backbone at one input size. It computes the features of each image at most once."""

    def __init__(self, option: BackboneOption, data: Splits, progress: ProgressCallback) -> None:
        self.option, self._progress = option, progress
        self._block_network, self._widths = create_block_network(option.network)
        self._datasets = {"training": data.train, "validation": data.validation}
        self._features: dict[str, dict[int, np.ndarray]] = {"training": {}, "validation": {}}

    def get_features(self, image_count: int, seed: int) -> BlockFeatures:
        """Of up to `image_count` images of each split."""
        parts, weights = [], self.option.network.pretrained
        for split, dataset in self._datasets.items():
            rows = sample_stratified_rows(dataset.labels, image_count, seed)
            cached = self._features[split]
            task = f"{self.option.name}, {self.option.input_size} px: {split}"
            new_rows = np.setdiff1d(rows, list(cached))
            features = extract_features(
                self._block_network, weights, dataset.inputs, self._progress, task, new_rows
            )
            cached.update(zip(new_rows.tolist(), features, strict=True))
            parts.append(
                ArrayDataset(np.stack([cached[row] for row in rows]), dataset.labels[rows])
            )
        return BlockFeatures(Splits(*parts), self._widths)


@dataclass(frozen=True)
class _Result:
    candidate: _Candidate
    image_count: int
    # Of the better probe: on the last block, or on those below it.
    score: Score
    is_far_domain: bool


def select_backbone(
    params: BackboneParams,
    load_network: NetworkLoader,
    data: Splits,
    seed: int,
    context: StepContext,
    test_count: int = 0,
) -> BackboneArtifacts:
    """`test_count` is the number of test images, for which the time limit must leave room."""
    progress, budget = context.callbacks.progress, context.budget
    planner = budget.plan_backbones(load_network, data, test_count, params.downscale)
    options = planner.fit_options(params.names)
    skipped = [name for name in params.names if all(one.name != name for one in options)]
    for name in skipped:
        progress.log_message(f"{name} is too slow for the time limit.")
    candidates = [_Candidate(option, data, progress) for option in options]
    winner, ranking = _compare_candidates(candidates, planner, data, seed, progress)
    option, features = winner.option, winner.get_features(len(data), seed)
    probe = fit_probe(features.last)
    flips = select_flips(option.network, probe, data.validation, features.last.validation, seed)
    context.callbacks.metrics.log_metrics(0, {"probe_validation_accuracy": probe.score.accuracy})
    progress.log_message(
        f"{option.name} at {option.input_size} px in {option.network.dtype}: the linear probe has "
        f"{probe.score.accuracy:.1%} validation accuracy. Flips that suit the images: {flips}."
    )
    return BackboneArtifacts(
        option.name, option.network, features, probe, flips, ranking, option.input_size, skipped
    )


def score_blocks(features: BlockFeatures) -> tuple[Score, bool]:
    """The better probe's score, and whether it reads the lower blocks instead of the last one."""
    lower_blocks = tuple(range(1, len(features.widths)))
    block_sets = filter(None, (features.last_block, lower_blocks))
    scores = [fit_probe(features.select_blocks(blocks)[0]).score for blocks in block_sets]
    best = min(scores, key=lambda score: score.loss)
    return best, best is not scores[0]


def _compare_candidates(
    candidates: list[_Candidate],
    planner: BackbonePlanner,
    data: Splits,
    seed: int,
    progress: ProgressCallback,
) -> tuple[_Candidate, list[dict[str, Any]]]:
    """The winner, and a row for each probe."""
    if len(candidates) == 1 and not planner.gains_from_smaller_size(candidates[0].option):
        return candidates[0], []
    results: list[_Result] = []

    def evaluate(candidate: _Candidate, image_count: int) -> _Result:
        features = candidate.get_features(image_count, seed)
        results.append(_Result(candidate, len(features.splits.train), *score_blocks(features)))
        return results[-1]

    count = max(FIRST_ROUND_IMAGE_COUNT, 3 * data.class_count)
    finalists = [evaluate(candidate, count) for candidate in candidates]
    is_far_domain = min(finalists, key=lambda result: result.score.loss).is_far_domain
    exponent = FAR_DOMAIN_EXPONENT if is_far_domain else NEAR_DOMAIN_EXPONENT

    def estimate_loss(result: _Result) -> float:
        step_count = np.clip(
            planner.estimate_step_count(result.candidate.option), *USEFUL_STEP_RANGE
        )
        return float(result.score.loss * step_count**-exponent)

    def prune(contenders: list[_Result]) -> list[_Result]:
        max_loss = PRUNING_LOSS_RATIO * min(map(estimate_loss, contenders))
        return [result for result in contenders if estimate_loss(result) <= max_loss]

    def reduce_size(best: _Result) -> _Result:
        chance_loss = np.log(data.class_count)
        max_loss = chance_loss - MIN_RETAINED_INFORMATION * (chance_loss - best.score.loss)
        while planner.gains_from_smaller_size(best.candidate.option):
            if (option := planner.load_smaller_option(best.candidate.option)) is None:
                break
            smaller = evaluate(_Candidate(option, data, progress), count)
            if smaller.score.loss > max_loss or estimate_loss(smaller) >= estimate_loss(best):
                break
            best = smaller
        return best

    finalists = prune([reduce_size(result) for result in prune(finalists)])
    has_spare_time = all(planner.estimate_step_count(one.candidate.option) > 0 for one in finalists)
    # A difference that a second round cannot detect is not worth the features of every image.
    if has_spare_time and len(finalists) > 1 and count < max(len(data.train), len(data.validation)):
        finalists = [evaluate(result.candidate, 3 * count) for result in finalists]
    ranking = [
        {
            "name": one.candidate.option.name,
            "input_size": one.candidate.option.input_size,
            "images": one.image_count,
            **asdict(one.score),
        }
        for one in results
    ]
    return min(finalists, key=estimate_loss).candidate, ranking
