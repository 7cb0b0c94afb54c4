"""Builds the text of params.yaml from a preset and settings."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pathtune.core.errors import PathtuneError
from pathtune.core.params import flatten, is_local_backbone, read_yaml
from pathtune.datasets.sources import is_named_source
from pathtune.project.template import TEMPLATE_DIRECTORY


def load_preset(name: str) -> dict[str, Any]:
    """Its values, by dotted key."""
    presets = read_yaml(Path(__file__).with_name("presets.yaml"))
    if name not in presets:
        raise PathtuneError(f"There is no preset {name!r}. Use one of: {', '.join(presets)}.")
    return flatten(presets[name])


def parse_setting(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    if not separator:
        raise PathtuneError(f"--set takes KEY=VALUE, such as data.image_size=224, not {text!r}.")
    return key.strip(), read_yaml(value)


def format_params(values: Mapping[str, Any], base_directory: Path) -> str:
    """The template with `values` and its comments. Relative paths start at `base_directory`."""
    yaml = YAML()
    yaml.width = 4096
    yaml.representer.add_representer(
        type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = yaml.load(TEMPLATE_DIRECTORY / "params.yaml")
    for key, value in flatten(values).items():
        section, _, name = key.rpartition(".")
        target = document.get(section) if section else document
        if not isinstance(target, dict):
            # `check_params` rejects the key, and names those that are allowed.
            target, name = document, key
        target[name] = _resolve_paths(key, value, base_directory)
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


def _resolve_paths(key: str, value: Any, base_directory: Path) -> Any:
    """Stages run in the project's directory, not in `base_directory`."""
    if isinstance(value, list | tuple):
        return [_resolve_paths(key, item, base_directory) for item in value]
    if hasattr(value, "tolist"):
        return _resolve_paths(key, value.tolist(), base_directory)
    text = str(value)
    is_backbone = key in ("backbone.name", "backbone.candidates")
    is_path = key in ("data.source", "backbone.weights") or (
        is_backbone and (isinstance(value, os.PathLike) or is_local_backbone(text))
    )
    if value is None or not is_path or is_named_source(text):
        return text if isinstance(value, os.PathLike) else value
    return os.path.abspath(base_directory / os.path.expanduser(text))
