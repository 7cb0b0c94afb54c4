"""These tests download the real weights from Hugging Face."""

from collections import Counter

import huggingface_hub
import keras
import keras_hub
import numpy as np
import pytest
from keras import layers

from pathtune.core.errors import PathtuneError
from pathtune.core.params import BACKBONES, BackboneParams
from pathtune.networks import hub
from pathtune.networks.backbones import load_backbone, load_model
from pathtune.networks.network import Network
from pathtune.search import backbone as backbone_step
from pathtune.search.context import StepContext
from pathtune.training.trainer_factory import estimate_learning_rate
from tests.support.images import create_image

PIXELS = np.array([create_image(seed) for seed in range(3)])


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "kinds", "width", "rate"),
    [
        ("resnet18", {"convolution": 20}, 512, 4e-3),
        pytest.param("resnet50", {"convolution": 53}, 2048, 3.6e-3, marks=pytest.mark.slow),
        pytest.param("inception_v3", {"convolution": 94}, 2048, 4e-4, marks=pytest.mark.slow),
        pytest.param(
            "convnext_tiny", {"convolution": 22, "mlp": 18}, 768, 2.8e-4, marks=pytest.mark.slow
        ),
        ("dinov2_small", {"convolution": 1, "attention": 12, "mlp": 12}, 768, 5.5e-5),
    ],
)
def test_a_listed_backbone(name, kinds, width, rate, tmp_path):
    model = load_backbone(name, 64, input_size=80 if name == "inception_v3" else None)
    expected = np.asarray(model(PIXELS))
    assert expected.shape == (3, width)
    scaling = model.get_layer("preprocess")
    imagenet = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
    mean, deviation = np.full((2, 3), 0.5) if name == "inception_v3" else np.array(imagenet)
    assert scaling.scale == pytest.approx(1 / 255 / deviation)
    assert scaling.offset == pytest.approx(-mean / deviation)
    model.save(tmp_path / "backbone.keras")
    reloaded = load_model(tmp_path / "backbone.keras")
    for precision, tolerance in (("bfloat16", 0.06), ("float32", 1e-4)):
        network = Network(reloaded, precision)
        assert Counter(gene.kind for gene in network.genes) == kinds
        assert (
            error(network.infer(network.pretrained, PIXELS, 0, network.end), expected) < tolerance
        )
    assert estimate_learning_rate(network) == pytest.approx(rate, rel=0.2)
    owned = [v.path for gene in network.genes for v in gene.named_variables.values()]
    left_out = {v.name for v in reloaded.weights if v.path not in owned}
    assert all("token" in name or "position" in name for name in left_out)
    cut = network.find_cut_index(tuple(gene >= 9 for gene in range(len(network.genes) + 1)))
    middle = network.infer(network.pretrained, PIXELS, 0, cut)
    assert error(network.infer(network.pretrained, middle, cut, network.end), expected) < 1e-4


@pytest.mark.parametrize(
    ("name", "family", "genes"),
    [
        ("inception_v3", "inception_v3", 94),
        ("mobilenet", "mobilenet", 27),
        pytest.param("nasnet_mobile", "nasnet", 196, marks=pytest.mark.slow),
    ],
)
def test_a_keras_application_runs_a_local_weights_file_on_its_makers_scaling(
    name, family, genes, tmp_path
):
    pixels = np.array([create_image(seed, 96) for seed in range(2)], np.float32)
    build = getattr(
        keras.applications, "InceptionV3" if name == "inception_v3" else BACKBONES[name]
    )
    stock = build(include_top=False, weights=None, input_shape=(96, 96, 3), pooling="avg")
    stock.save_weights(tmp_path / "a.weights.h5")
    expected = stock(getattr(keras.applications, family).preprocess_input(pixels.copy()))
    network = Network(load_backbone(name, 96, str(tmp_path / "a.weights.h5")))
    assert len(network.genes) == genes
    # In float64, because the squares of a random network's features can underflow.
    actual = network.infer(network.pretrained, pixels, 0, network.end).astype(float)
    assert error(actual, np.asarray(expected, float)) < 1e-3


def test_densenets_stem_is_padded_on_both_sides():
    stock = keras_hub.models.DenseNetBackbone([1], image_shape=(16, 16, 3))
    mended = hub.pad_stem_symmetrically(stock)
    mended.get_layer("conv1_conv").kernel.assign(np.ones((7, 7, 3, 64)))
    network = Network(mended)
    stem = network.infer(network.pretrained, np.ones((1, 16, 16, 3), np.float32), 0, 2)
    # The first window is centred on the corner pixel, so it covers 4 x 4 of the image.
    assert stem[0, 0, 0, 0] == 4 * 4 * 3
    assert mended.output.shape[1:3] == (4, 4)


def test_a_norm_joins_the_layer_that_it_serves():
    pixels = keras.Input((8, 8, 3))
    stem = layers.Conv2D(4, 1, name="stem")(pixels)
    branch = layers.BatchNormalization(name="before")(stem)
    branch = layers.BatchNormalization(name="after")(
        layers.DepthwiseConv2D(1, name="inner")(branch)
    )
    network = Network(keras.Model(pixels, layers.Add()([stem, branch])))
    steps = [[network.graph.nodes[step].name for step in gene.variables] for gene in network.genes]
    assert steps == [["stem"], ["before", "inner", "after"]]


def test_cached_weights_need_no_network_and_a_failed_download_is_an_error(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("no route")

    expected = load_backbone("resnet18", 64)(PIXELS)
    monkeypatch.setattr(hub, "hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    assert np.array_equal(load_backbone("resnet18", 64)(PIXELS), expected)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *args: None)
    with pytest.raises(PathtuneError, match=r"pretrained weights of hf://timm/resnet18.*no route"):
        load_backbone("resnet18", 64)


def test_weights_download_with_hub_timeouts_of_decades(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1_500_000_000)
    # The timeout overflows only when a new connection is opened.
    huggingface_hub.close_session()
    assert load_backbone("resnet18", 64).output.shape == (None, 512)
    assert list(tmp_path.rglob("model.safetensors"))


@pytest.mark.parametrize(
    ("config", "side"),
    [
        ({"architecture": "resnet18"}, 64),
        ({"model_type": "dinov2", "patch_size": 14, "image_size": 518}, 70),
        ({"model_type": "vit", "patch_size": 16, "image_size": 224}, 224),
    ],
)
def test_images_are_resized_to_what_a_transformer_can_take(config, side):
    assert hub.get_input_size(config, 64) == side


def test_a_file_that_holds_code_is_refused(tmp_path):
    keras.Sequential([keras.Input((32, 32, 3)), layers.Lambda(lambda x: x)]).save(
        tmp_path / "a.keras"
    )
    with pytest.raises(PathtuneError, match="safe mode"):
        load_backbone(str(tmp_path / "a.keras"), 32)


def test_auto_takes_the_better_backbone_and_computes_no_features_twice(
    shapes, tiny_backbone, monkeypatch
):
    counts, real = Counter(), backbone_step.extract_features

    def counting(network, weights, images, progress, task, rows=None):
        counts[task] += 0 if rows is None else len(rows)
        return real(network, weights, images, progress, task, rows)

    monkeypatch.setattr(backbone_step, "extract_features", counting)
    monkeypatch.setattr(backbone_step, "FIRST_ROUND_IMAGE_COUNT", 24)
    params = BackboneParams(name="auto", candidates=[str(tiny_backbone), "resnet18"])
    actual = backbone_step.select_backbone(
        params, lambda name, size: Network(load_backbone(name, size)), shapes, 0, StepContext()
    )
    assert actual.name == "resnet18"
    assert counts["resnet18, 32 px: training"] == len(shapes.train)
    assert counts[f"{tiny_backbone}, 32 px: training"] < len(shapes.train)
