"""KerasHub's transformer families, as tiny random presets in KerasHub's own format."""

import keras_hub
import numpy as np
import pytest
from keras_hub import models

from pathtune.core.params import BackboneParams, FinetuneParams, Params
from pathtune.networks.backbones import load_backbone, load_model
from pathtune.networks.network import Network
from pathtune.networks.verification import verify_network
from pathtune.search.backbone import select_backbone
from pathtune.search.context import StepContext
from pathtune.training.finetuning import Candidate, finetune
from pathtune.training.heat_maps import compute_heat_maps
from pathtune.training.loop import TrainState

SHAPE = (48, 48, 3)
TOWER = {"hidden_dim": 8, "num_layers": 1, "num_heads": 2, "intermediate_dim": 16}
TEXT = {"vocabulary_size": 8, "embedding_dim": 8, **TOWER}
FAMILIES = {
    "vit": lambda: models.ViTBackbone(SHAPE, 8, 1, 2, 8, 16),
    "dinov3": lambda: models.DINOV3Backbone(8, 2, 8, 2, 16, image_shape=SHAPE),
    "swin": lambda: models.SwinTransformerBackbone(SHAPE, 8, [2, 1], [2, 2], 3),
    "clip": lambda: models.CLIPBackbone(
        models.CLIPVisionEncoder(8, image_shape=SHAPE, **TOWER), models.CLIPTextEncoder(**TEXT), 8
    ),
    "siglip": lambda: models.SigLIPBackbone(
        models.SigLIPVisionEncoder(8, image_shape=SHAPE, **TOWER), models.SigLIPTextEncoder(**TEXT)
    ),
}


@pytest.mark.parametrize(
    "family",
    [
        "dinov3",
        "clip",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("vit", "swin", "siglip")),
    ],
)
def test_a_preset_trains_at_another_size(family, shapes, tmp_path):
    FAMILIES[family]().save_to_preset(tmp_path)
    keras_hub.layers.ImageConverter(scale=1 / 255).save_to_preset(tmp_path)
    load_backbone("hf://owner/name", 32, str(tmp_path)).save(tmp_path / "saved.keras")
    verify_network(network := Network(load_model(tmp_path / "saved.keras")))
    context = StepContext()
    backbone = select_backbone(BackboneParams(), lambda *_: network, shapes, 0, context)
    weights = (*network.pretrained, backbone.probe.to_head().weights)
    initial = Candidate(
        network, TrainState((True,) * len(weights), (), weights), backbone.probe.score
    )
    params = Params(finetune=FinetuneParams(epochs=1))
    state = finetune(backbone, shapes, initial, params, context.callbacks)[0].state
    for before, after in zip(weights, state.weights, strict=True):
        assert any(not np.array_equal(before[key], after[key]) for key in before)
    heat_maps = compute_heat_maps(network, state, shapes.train.inputs[:2], np.arange(2))
    assert np.isfinite(heat_maps).all()
