"""Loads a Hugging Face repository, or a local copy of one, as a backbone."""

import json
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
from huggingface_hub import constants as hub_constants
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from keras import layers

from pathtune.networks.timm_models import BUILDERS, load_timm_model

# httpcore2 2.19 raises OverflowError for a timeout over 2**31 ms. Setups with a mirror of the hub
# set far more than that in the environment.
MAX_HUB_TIMEOUT_SECONDS = 86_400
WEIGHT_FILE_NAMES = ("model.safetensors", "model.weights.h5")


@dataclass(frozen=True)
class HubBackbone:
    """`body` takes `scale * pixels + offset`, as in its pretraining."""

    body: keras.Model
    scale: Any
    offset: Any


def load_from_hub(preset: str, directory: str | None, size: int) -> HubBackbone:
    """The body takes the size nearest to `size` that it can. `directory` replaces the download."""
    repository = preset.removeprefix("hf://")
    for setting in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        timeout = min(getattr(hub_constants, setting), MAX_HUB_TIMEOUT_SECONDS)
        setattr(hub_constants, setting, timeout)

    def find_cached(name: str) -> Path | None:
        """Asking the hub first would take many seconds where there is no network."""
        path = try_to_load_from_cache(repository, name)
        return Path(path) if isinstance(path, str) else None

    def fetch_file(name: str) -> Path:
        if directory:
            return Path(directory, name)
        return find_cached(name) or Path(hf_hub_download(repository, name))

    if not directory and (weights := next(filter(None, map(find_cached, WEIGHT_FILE_NAMES)), None)):
        # The cache can lack one of the repository's other files.
        with suppress(OSError, ValueError):
            return _load(str(weights.parent), size, fetch_file)
    return _load(directory or preset, size, fetch_file)


def _load(origin: str, size: int, fetch_file: Callable[[str], Path]) -> HubBackbone:
    config = json.loads(fetch_file("config.json").read_bytes())
    if (architecture := config.get("architecture")) in BUILDERS:
        body = load_timm_model(architecture, size, fetch_file("model.safetensors"))
        statistics = config["pretrained_cfg"]
        return _standardize(body, statistics["mean"], statistics["std"])
    size = get_input_size(config, size)
    # CLIP and SigLIP have a text tower too, and only their own size.
    has_towers = "vision_encoder" in config.get("config", config) or "vision_config" in config
    options = {} if has_towers else {"image_shape": (size, size, 3)}
    # Some converters print a line for each layer.
    with redirect_stdout(None):
        body = keras_hub.models.Backbone.from_preset(origin, **options)
    if has_towers:
        body = body.vision_encoder
    if isinstance(body, keras_hub.models.DenseNetBackbone):
        body = pad_stem_symmetrically(body)
    # Only the scaling is taken from a converter: it would also crop, to a size of its own.
    if (converter := keras_hub.layers.ImageConverter.from_preset(origin)) is not None:
        return HubBackbone(body, converter.scale or 1.0, converter.offset or 0.0)
    processor = json.loads(fetch_file("preprocessor_config.json").read_bytes())
    return _standardize(body, processor["image_mean"], processor["image_std"])


def _standardize(body: keras.Model, mean: list[float], deviation: list[float]) -> HubBackbone:
    scale, offset = 1 / 255 / np.array(deviation), -np.array(mean) / deviation
    return HubBackbone(body, scale.tolist(), offset.tolist())


def get_input_size(config: dict[str, Any], size: int) -> int:
    """The side nearest to `size` that a network can take, from its config.json."""
    family = config.get("model_type") or config.get("class_name", "")
    # KerasHub's own format nests the options.
    options = config.get("config", config)
    if "patch_size" not in options:
        return size
    # KerasHub stretches the position embeddings of the DINO family alone.
    if not family.lower().startswith("dino"):
        return int(options.get("image_size") or options.get("image_shape", [size])[0])
    # A vision transformer would drop the pixels beyond its last whole patch.
    patch: int = options["patch_size"]
    return max(1, round(size / patch)) * patch


def pad_stem_symmetrically(densenet: keras.Model) -> keras.Model:
    """KerasHub pads DenseNet's stem on one side, where its weights expect padding on both."""
    paddings = {"conv1_conv": 3, "pool1": 1}

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if layer.name not in paddings:
            return layer(*args, **kwargs)
        layer.padding = "valid"
        return layer(layers.ZeroPadding2D(paddings[layer.name], name=f"{layer.name}_pad")(*args))

    plain = keras.Model(densenet.input, densenet.output, name="densenet")
    return keras.models.clone_model(plain, clone_function=lambda layer: layer, call_function=call)
