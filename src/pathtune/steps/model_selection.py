"""Selects the best candidate by validation, and saves it as a model directory."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.special import softmax

from pathtune.core.arrays import Splits, sample_stratified_rows
from pathtune.core.errors import PathtuneError
from pathtune.core.geopath import describe_geopath
from pathtune.core.metrics import DIVERGED
from pathtune.core.model_card import Calibration, ModelCard
from pathtune.core.params import FinetuneParams
from pathtune.datasets.images.decoder import RESIZE_DESCRIPTION, Decoder
from pathtune.inference.ood import MAX_REFERENCE_COUNT, OOD_REFERENCE_FILE_NAME, OodReference
from pathtune.networks.features import extract_features
from pathtune.networks.heads import run_head
from pathtune.training.assembly import assemble_model
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.calibration import fit_calibration
from pathtune.training.finetuning import Candidate


def select_candidate(candidates: Mapping[str, Candidate], params: FinetuneParams) -> str:
    """The name of the candidate to ship. A tie goes to the first, which is the simplest."""
    if params.ship == "best":
        return max(candidates, key=lambda name: candidates[name].score.rank)
    last = list(candidates)[-1]
    if candidates[last].score == DIVERGED:
        raise PathtuneError(
            "Training diverged, and finetune.ship is last. Lower training.learning_rate."
        )
    return last


def save_model(
    backbone: BackboneArtifacts,
    candidate: Candidate,
    data: Splits,
    classes: list[str],
    decoder: Decoder,
    directory: Path,
    max_reference_count: int = MAX_REFERENCE_COUNT,
) -> None:
    """Calibration and threshold use `candidate.state`, which has not seen the validation images."""
    features = candidate.validation_features
    if features is None:
        features = extract_features(
            candidate.network, candidate.state.weights, data.validation.inputs
        )
    state, score = candidate.final_state, candidate.score
    model = assemble_model(candidate.network, state, score.temperature)
    directory.mkdir(parents=True, exist_ok=True)
    model.save(directory / "model.keras")
    gene_names = backbone.network.gene_names
    geopath = (*state.geopath[:-1], *[False] * (len(gene_names) - len(state.geopath)), True)
    card = ModelCard(
        classes=classes,
        image_size=model.inputs[0].shape[1],
        interpolation=decoder.interpolation,
        resize=RESIZE_DESCRIPTION.format(decoder.interpolation),
        backbone=backbone.name,
        geopath=describe_geopath(geopath, gene_names),
        blocks=list(candidate.blocks) if candidate.blocks else None,
        head=[asdict(layer) for layer in state.head],
        temperature=score.temperature,
        intensity_range=decoder.intensity_range,
        calibration=_calibrate_imbalanced(candidate, data, features),
    )
    card.save(directory)
    reference_features = _compute_reference_features(candidate, data, max_reference_count)
    reference = OodReference.fit(reference_features, features)
    (directory / OOD_REFERENCE_FILE_NAME).write_bytes(reference.to_bytes())


def _compute_reference_features(candidate: Candidate, data: Splits, max_count: int) -> np.ndarray:
    """Of training images from every class. `max_count` applies if they must be computed."""
    cached, labels = candidate.train_features, data.train.labels
    if cached is not None:
        return np.asarray(cached[sample_stratified_rows(labels, MAX_REFERENCE_COUNT, 0)])
    rows = sample_stratified_rows(labels, min(max_count, MAX_REFERENCE_COUNT), 0)
    weights = candidate.final_state.weights
    return extract_features(candidate.network, weights, data.train.inputs, rows=rows)


def _calibrate_imbalanced(
    candidate: Candidate, data: Splits, features: np.ndarray
) -> Calibration | None:
    """None where training did not weight the classes: the temperature then suffices."""
    if np.all(data.class_weights == 1):
        return None
    state = candidate.state
    logits, _ = run_head(state.head, state.weights[-1], features)
    outputs = softmax(np.asarray(logits) / candidate.score.temperature, axis=1)
    return fit_calibration(outputs, data.validation.labels, np.bincount(data.train.labels))
