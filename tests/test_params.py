from pathlib import Path

import pytest
from dvc.utils.serialize import parse_yaml

from pathtune.core.errors import PathtuneError
from pathtune.core.params import Params, check_params, flatten, load_params, read_yaml

ROOT = Path(__file__).parents[1]


def test_the_template_states_every_default():
    assert flatten(read_yaml(ROOT / "params.yaml")) == flatten(Params().model_dump())


@pytest.mark.parametrize("text", ["1e-3", "no", "off", "010", "1_000", "~", "True", "1:30"])
def test_values_are_read_as_dvc_reads_them(text):
    assert read_yaml(f"a: {text}") == parse_yaml(f"a: {text}", "params.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("finetune: {epoch: 3}", r"finetune.epoch: unknown key \(did you mean epochs\?\)"),
        ("Seed: 1", r"Seed: unknown key \(did you mean seed\?\); allowed here: .*pathnet"),
        ("autofcl: {strategy: grid}", "autofcl.strategy is 'grid': .*'bayesian', 'random' or"),
        ("pathnet: {enabled: no}", "pathnet.enabled is 'no': should be true or false"),
        ("pathnet: {population: 1}", "pathnet.population is 1: .*greater than or equal to 2"),
        ("training: {learning_rate: fast}", "learning_rate is 'fast': .*number, or .*'auto'"),
        ("training: {learning_rate: .nan}", "learning_rate is nan"),
        ("backbone: {name: resnet19}", "backbone.name is 'resnet19': use auto, resnet18"),
        ("backbone: {candidates: [auto]}", "candidates must name networks"),
        ("data: {validation_fraction: 0.5, test_fraction: 0.5}", "add up to 0.9 at most"),
        ("data: 3", "data: should hold the keys source, path_column"),
        ("data: {encoding: ansi1}", "data.encoding is 'ansi1': use a Python text encoding"),
        ("data: {encoding: base64}", "data.encoding is 'base64': use a Python text encoding"),
        ("data: {label_column: ''}", "data.label_column is '': .*at least 1 character"),
        ("", "the file: should hold the keys"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("seed: [", "Cannot read"),
        ("format_version: 2\nnew_key: 1", "has format 2.*Install a newer pathtune"),
    ],
)
def test_a_mistake_is_named_with_what_is_allowed(text, message):
    with pytest.raises(PathtuneError, match=message):
        check_params(read_yaml(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_alike(tmp_path, encoding):
    (tmp_path / "params.yaml").write_bytes("data:\r\n  source: café\r\n".encode(encoding))
    assert load_params(tmp_path / "params.yaml").data.source == "café"


def test_every_preset_is_valid():
    presets = read_yaml(ROOT / "src/pathtune/project/presets.yaml")
    checked = {name: check_params(values) for name, values in presets.items()}
    assert checked["accurate"].backbone.name == "auto"
    assert checked["quick"].backbone.name == "resnet18"


def test_choices_read_in_any_letter_case_and_paths_keep_theirs():
    text = "{data: {source: My/A, duplicates: Identical}, backbone: {name: DINOv2-small}}"
    params = check_params(read_yaml(text))
    assert (params.data.source, params.data.duplicates) == ("My/A", "identical")
    assert params.backbone.name == "dinov2_small"
