"""The real backbones in every export format. `export_model` itself compares the outputs."""

import keras
import numpy as np
import pytest
from scipy.special import softmax

from pathtune.core.arrays import ArrayDataset, Splits
from pathtune.core.geopath import create_top_geopath
from pathtune.core.metrics import Score
from pathtune.core.model_card import ModelCard
from pathtune.core.params import BACKBONES
from pathtune.datasets.images.decoder import Decoder
from pathtune.inference.metadata import read_export_card
from pathtune.networks.backbones import load_backbone
from pathtune.networks.blocks import create_block_network
from pathtune.networks.features import extract_features
from pathtune.networks.head_inputs import HeadInputs
from pathtune.networks.heads import (
    LINEAR_HEAD,
    OUTPUT_BIAS,
    OUTPUT_KERNEL,
    HiddenLayerConfig,
    initialize_head,
    run_head,
)
from pathtune.networks.network import Network
from pathtune.steps.export import export_model
from pathtune.steps.export_files import SUFFIXES
from pathtune.steps.model_selection import save_model
from pathtune.steps.predict import Classifier
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.finetuning import Candidate
from pathtune.training.heat_maps import compute_heat_maps
from pathtune.training.loop import TrainState
from tests.support.images import create_image

PIXELS = np.array([create_image(seed) for seed in range(3)])


@pytest.fixture(scope="module", params=["resnet18", "dinov2_small"])
def network(request):
    return Network(load_backbone(request.param, 64), "auto")


@pytest.fixture(
    scope="module",
    params=[
        ("resnet18", "last"),
        ("dinov2_small", "blocks"),
        pytest.param(("resnet18", "blocks"), marks=pytest.mark.slow),
        *(pytest.param((name, "last"), marks=pytest.mark.slow) for name in list(BACKBONES)[1:]),
    ],
    ids="-".join,
)
def shipped(request, tmp_path_factory):
    """The model directory, and the probabilities that training computed for `PIXELS`."""
    rng, directory, inputs = np.random.default_rng(0), tmp_path_factory.mktemp("model"), None
    name, head_inputs = request.param
    weights_file = None
    if not BACKBONES[name].startswith("hf://"):
        build, weights_file = (
            getattr(keras.applications, BACKBONES[name]),
            f"{directory}.weights.h5",
        )
        build(include_top=False, weights=None, input_shape=(96, 96, 3)).save_weights(weights_file)
    input_size = (
        28 if head_inputs == "blocks" else 96 if weights_file or name == "inception_v3" else None
    )
    network = Network(load_backbone(name, 64, weights_file, input_size=input_size))
    if head_inputs == "blocks":
        width = sum(create_block_network(network)[1][:2])
        inputs = HeadInputs((1, 2), rng.normal(size=width), rng.uniform(2, 4, width))
    backbone = BackboneArtifacts("name", network, None, None, "none")
    network = create_block_network(network, inputs)[0] if inputs else network
    head = (HiddenLayerConfig(64, "tanh", 0.1),)
    weights = (*network.pretrained, initialize_head(head, network.feature_count, 3, rng))
    candidate = Candidate(
        network, TrainState(create_top_geopath(len(weights), 0), head, weights), Score(*[1] * 5)
    )
    images = ArrayDataset(PIXELS, np.arange(3))
    save_model(backbone, candidate, Splits(images, images), ["a", "b", "c"], Decoder(64), directory)
    logits, _ = run_head(head, weights[-1], extract_features(network, weights, PIXELS))
    return directory, softmax(np.asarray(logits), axis=1)


def test_the_saved_model_computes_what_training_did(shipped):
    np.testing.assert_allclose(Classifier(shipped[0]).runtime.run(PIXELS)[0], shipped[1], atol=1e-3)


@pytest.mark.parametrize(
    "name", ["onnx", "litert", pytest.param("savedmodel", marks=pytest.mark.slow)]
)
def test_the_export_matches_keras(shipped, name, tmp_path):
    output = tmp_path / f"model{SUFFIXES[name]}"
    assert export_model(shipped[0], name, output) < 1e-3
    if SUFFIXES[name]:
        expected, actual = (Classifier(path).embed(PIXELS) for path in (shipped[0], output))
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
    assert read_export_card(output, name) == ModelCard.load(shipped[0])
    assert (tmp_path / "model.labels.txt").read_text().split() == ModelCard.load(shipped[0]).classes


def test_a_shipped_model_is_a_backbone_with_the_same_features(shipped):
    network, widths = create_block_network(Network(load_backbone(str(shipped[0]), 64)))
    features = extract_features(network, network.pretrained, PIXELS)[:, -widths[-1] :]
    np.testing.assert_allclose(features, Classifier(shipped[0]).embed(PIXELS), rtol=1e-3, atol=1e-3)


def test_a_fixed_size_backbone_with_depthwise_groups_exports(tmp_path):
    stack = [keras.layers.Conv2D(4, 3), keras.layers.Conv2D(8, 3, 2, "same", groups=4)]
    keras.Sequential([keras.Input((24, 24, 3)), *stack]).save(tmp_path / "own.keras")
    network = Network(load_backbone(str(tmp_path / "own.keras"), 64))
    head = initialize_head(LINEAR_HEAD, 8, 3, np.random.default_rng(0))
    state = TrainState((True,) * 3, LINEAR_HEAD, (*network.pretrained, head))
    candidate = Candidate(network, state, Score(1, 1, 1, 1, temperature=100))
    backbone = BackboneArtifacts("own", network, None, None, "none")
    images = ArrayDataset(PIXELS, np.arange(3))
    save_model(backbone, candidate, Splits(images, images), list("abc"), Decoder(64), tmp_path)
    assert export_model(tmp_path, "onnx", tmp_path / "own.onnx") < 1e-3


def test_the_heat_map_follows_the_image_region_that_the_class_depends_on(network):
    corners = [(0, 0), (0, 40), (40, 0), (40, 40)]
    images = np.full((5, 64, 64, 3), 128, np.uint8)
    for image, (top, left) in zip(images, corners, strict=False):
        image[top : top + 24, left : left + 24] = create_image(0, 24)
    features = network.infer(network.pretrained, images, 0, network.end)
    kernel = np.outer(features[:4].mean(axis=0) - features[4], [1, 0]).astype(np.float32)
    head = {OUTPUT_KERNEL: kernel, OUTPUT_BIAS: np.zeros(2, np.float32)}
    state = TrainState(
        create_top_geopath(len(network.genes) + 1, 0), LINEAR_HEAD, (*network.pretrained, head)
    )
    maps = compute_heat_maps(network, state, images[:4], np.zeros(4, int))
    halves = slice(0, 2), slice(-2, None)
    quadrants = [maps[:, rows, columns].mean(axis=(1, 2)) for rows in halves for columns in halves]
    assert np.argmax(quadrants, axis=0).tolist() == [0, 1, 2, 3]
