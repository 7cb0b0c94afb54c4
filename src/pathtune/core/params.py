"""The contents of params.yaml, checked."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from pathtune.core.errors import PathtuneError

FORMAT_VERSION = 1

BACKBONES = {
    "resnet18": "hf://timm/resnet18.a1_in1k",
    "resnet50": "hf://timm/resnet50.a1_in1k",
    "dinov2_small": "hf://facebook/dinov2-small",
    "vgg16": "hf://timm/vgg16.tv_in1k",
    "densenet121": "hf://timm/densenet121.tv_in1k",
    "dinov2_base": "hf://facebook/dinov2-base",
    "convnext_tiny": "hf://timm/convnext_tiny.fb_in22k",
    "inception_v3": "hf://timm/inception_v3.tv_in1k",
    "mobilenet_v3": "hf://timm/mobilenetv3_large_100.ra_in1k",
    "efficientnet_lite0": "hf://timm/efficientnet_lite0.ra_in1k",
    # Those without a scheme are in keras.applications.
    "mobilenet": "MobileNet",
    "nasnet_mobile": "NASNetMobile",
}
DEFAULT_CANDIDATES = ("resnet18", "mobilenet_v3", "convnext_tiny", "dinov2_small")


def is_local_backbone(name: str) -> bool:
    """Whether `name` is the path of a .keras file or of a model directory."""
    return name.endswith(".keras") or ("/" in name and "://" not in name)


def _check_backbone_name(name: str) -> str:
    if name.startswith("hf://") or is_local_backbone(name):
        return name
    if (listed := name.lower().replace("-", "_")) in ("auto", *BACKBONES):
        return listed
    raise ValueError(
        f"use auto, {', '.join(BACKBONES)}, an hf:// preset, a .keras file, or the path of a "
        "model directory, such as ./earlier"
    )


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, ValueError:
        raise ValueError("use a Python text encoding, such as cp1252, cp850 or utf-16") from None
    return name


Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonEmptyText = Annotated[str, Field(min_length=1)]
Encoding = Annotated[str, AfterValidator(_check_encoding)]
BackboneName = Annotated[str, AfterValidator(_check_backbone_name)]


class Section(BaseModel):
    # Strict, so that `enabled: no` (text to DVC) is an error and not a guess.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _lowercase_choices(cls, value: Any, info: ValidationInfo) -> Any:
        is_choice = "Literal" in str(cls.model_fields[str(info.field_name)].annotation)
        return value.lower() if isinstance(value, str) and is_choice else value


class DataParams(Section):
    source: str = Field(default="builtin:digits", min_length=1)
    path_column: NonEmptyText | None = None
    label_column: NonEmptyText | None = None
    image_directory: NonEmptyText | None = None
    encoding: Encoding | None = None
    image_size: int = Field(default=64, ge=32, le=1024)
    validation_fraction: float = Field(default=0.16, gt=0, lt=1)
    test_fraction: float = Field(default=0.2, ge=0, lt=1)
    stated_split: Literal["keep", "pool"] = "keep"
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    duplicates: Literal["similar", "identical"] = "similar"

    @model_validator(mode="after")
    def _check_fractions(self) -> Self:
        if self.validation_fraction + self.test_fraction > 0.9:
            raise ValueError("validation_fraction and test_fraction may add up to 0.9 at most")
        return self


class BackboneParams(Section):
    name: BackboneName = "resnet18"
    candidates: list[BackboneName] = Field(default=list(DEFAULT_CANDIDATES), min_length=1)
    weights: str | None = None
    downscale: bool = True
    pooling: Literal["average", "flatten"] = "average"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @property
    def names(self) -> list[str]:
        """The backbones to choose from."""
        return list(dict.fromkeys(self.candidates)) if self.name == "auto" else [self.name]

    @property
    def local_names(self) -> list[str]:
        return list(filter(is_local_backbone, self.names))

    @property
    def files(self) -> list[str]:
        """The local files and directories that the backbones are loaded from."""
        return [*self.local_names, self.weights] if self.weights else self.local_names

    @model_validator(mode="after")
    def _check_candidates(self) -> Self:
        if "auto" in self.candidates:
            raise ValueError("candidates must name networks, not auto")
        if self.weights and self.name not in BACKBONES:
            raise ValueError(f"weights goes with one of these names: {', '.join(BACKBONES)}")
        return self


class TrainingParams(Section):
    batch_size: int = Field(default=32, ge=2)
    learning_rate: Positive | Literal["auto"] = "auto"
    schedule: Literal["cosine", "constant"] = "cosine"
    layer_decay: float = Field(default=0.05, gt=0, le=1)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    batch_norm: Literal["frozen", "train"] = "frozen"
    flips: Literal["auto", "none", "horizontal", "all"] = "auto"
    shift: float = Field(default=0.0, ge=0, le=0.5)
    zoom: float = Field(default=0.0, ge=0, le=0.9)
    rotation: float = Field(default=0.0, ge=0, le=180)
    cache_megabytes: int = Field(default=1500, ge=0)


class PathNetParams(Section):
    enabled: bool = False
    generations: Count = 3
    population: int = Field(default=4, ge=2)
    tournament: Literal["modified", "original"] = "modified"
    start: Literal["ladder", "random"] = "ladder"
    bank: Literal["pretrained", "random"] = "pretrained"
    classifier: Literal["probe", "random"] = "probe"
    bout_steps: Count | Literal["epoch"] = 8
    rate_share: Positive = 0.08
    judge: Literal["validation_loss", "training_accuracy"] = "validation_loss"
    margin: float = Field(default=0.1, ge=0, lt=1)
    tune: Literal["auto", "all", "none", "random"] | Count = "auto"


class AutoFCLParams(Section):
    enabled: bool = True
    trials: int = Field(default=12, ge=1, le=8191)
    strategy: Literal["bayesian", "random", "original"] = "bayesian"
    random_trials: Count = 6
    parallel_trials: Count = 1
    epochs: Count = 12
    batch_size: int = Field(default=64, ge=2)
    optimizer: Literal["adam", "adagrad"] = "adam"
    learning_rate: Positive = 0.002
    schedule: Literal["cosine", "plateau"] = "cosine"
    judge: Literal["validation_loss", "validation_accuracy"] = "validation_loss"
    start: Literal["probe", "random"] = "probe"
    inputs: Literal["blocks", "last"] = "blocks"
    margin: float = Field(default=0.1, ge=0, lt=1)
    stop_early: bool = True
    final_epochs: int = Field(default=0, ge=0)


class FinetuneParams(Section):
    epochs: Annotated[int, Field(ge=0)] | Literal["auto"] = "auto"
    head: Literal["autofcl", "pathnet"] = "autofcl"
    ship: Literal["best", "last"] = "best"
    refit: bool = True


class ExecutorParams(Section):
    name: Literal["local", "ray"] = "local"
    address: str = "auto"
    cpus_per_job: Count = 1
    gpus_per_job: float = Field(default=0.0, ge=0)


class Params(Section):
    format_version: Literal[1] = 1
    seed: int = Field(default=0, ge=0, lt=2**31 - 1)
    time_limit_minutes: Positive | None = None
    data: DataParams = DataParams()
    backbone: BackboneParams = BackboneParams()
    training: TrainingParams = TrainingParams()
    pathnet: PathNetParams = PathNetParams()
    autofcl: AutoFCLParams = AutoFCLParams()
    finetune: FinetuneParams = FinetuneParams()
    executor: ExecutorParams = ExecutorParams()


def describe_run(params: Params, backbone: str | None = None) -> str:
    """For the name of an MLflow run. `backbone` is what `backbone.name` resolved to."""
    name = Path(backbone or params.backbone.name).name
    return f"{name} {params.data.image_size}px seed {params.seed}"


def read_yaml(source: Path | str) -> Any:
    """Read a file or a text with DVC's own parser, so that both agree on every value."""
    try:
        return YAML(typ="safe").load(source)
    except (YAMLError, OSError) as error:
        raise PathtuneError(f"Cannot read {source} as YAML: {error}") from error


def load_params(path: Path) -> Params:
    return check_params(read_yaml(path))


def check_params(values: Any) -> Params:
    """Return the parameters, or name each wrong key or value with what is allowed."""
    version = values.get("format_version") if isinstance(values, Mapping) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise PathtuneError(
            f"params.yaml has format {version}, and this pathtune reads up to {FORMAT_VERSION}. "
            "Install a newer pathtune."
        )
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        # A union reports once for each of its members; the user needs one line for the key.
        problems: dict[str, list[str]] = {}
        for details in error.errors():
            subject, allowed = _describe_error(details)
            problems.setdefault(subject, []).append(allowed)
        lines = [f"  {subject}: {', or '.join(allowed)}" for subject, allowed in problems.items()]
        raise PathtuneError("\n".join(["params.yaml is not valid:", *lines])) from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def _describe_error(details: ErrorDetails) -> tuple[str, str]:
    location = [str(part) for part in details["loc"]]
    section: Any = Params
    depth = 1
    if location and location[0] in Params.model_fields:
        default = Params.model_fields[location[0]].default
        if isinstance(default, Section):
            section, depth = type(default), 2
    key = ".".join(location[:depth]) or "the file"
    keys = list(section.model_fields)
    if details["type"] == "extra_forbidden":
        close = difflib.get_close_matches(location[-1].lower(), keys, n=1)
        hint = f" (did you mean {close[0]}?)" if close else ""
        return key, f"unknown key{hint}; allowed here: {', '.join(keys)}"
    if details["type"] == "model_type":
        return key, f"should hold the keys {', '.join(keys)}"
    message = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    message = message.replace("a valid boolean", "true or false")
    if isinstance(details["input"], Mapping):
        return key, message
    return f"{key} is {details['input']!r}", message
