"""A study file, checked and expanded into cells."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from pathtune.core.errors import PathtuneError
from pathtune.core.params import ExecutorParams, Params, check_params, flatten, read_yaml
from pathtune.project.params_file import format_params, load_preset


def _as_mapping(value: Any) -> Any:
    """A list of names is short for names without settings."""
    value = dict.fromkeys(map(str, value)) if isinstance(value, list) else value
    return {str(k): v or {} for k, v in value.items()} if isinstance(value, dict) else value


# Names become directories.
Name = Annotated[str, Field(pattern=r"^\w[\w .+-]*$")]
Settings = dict[str, Any]
Axis = Annotated[dict[Name, Settings], BeforeValidator(_as_mapping), Field(min_length=1)]


class Published(BaseModel):
    model_config = ConfigDict(extra="forbid")

    method: str
    data: str
    backbone: str
    accuracy: float = Field(ge=0, le=1)


class Study(BaseModel):
    model_config = ConfigDict(extra="forbid")

    methods: Axis
    data: dict[Name, str | Settings] = Field(min_length=1)
    backbones: Axis
    seeds: list[int] = Field(min_length=1)
    set: Settings = {}
    published: list[Published] = []
    executor: ExecutorParams = ExecutorParams()


@dataclass(frozen=True)
class Cell:
    data: str
    backbone: str
    method: str
    params: Params
    params_text: str

    @property
    def name(self) -> str:
        return f"{self.data}/{self.backbone}/{self.method}/seed-{self.params.seed}"


def load_study(path: Path) -> tuple[Study, list[Cell]]:
    """Every cell's parameters are checked before anything runs."""
    try:
        study = Study.model_validate(read_yaml(path))
    except ValidationError as error:
        lines = [f"  {'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()]
        keys = f"A study has the keys {', '.join(Study.model_fields)}."
        raise PathtuneError("\n".join([f"{path} is not valid:", *lines, keys])) from None
    base_methods = read_yaml(Path(__file__).with_name("methods.yaml"))
    cells = []
    axes = study.data, study.backbones, dict.fromkeys(study.seeds), study.methods
    for data, backbone, seed, method in itertools.product(*axes):
        method_settings, source = flatten(study.methods[method]), study.data[data]
        base_method = method_settings.pop("like", method if method in base_methods else None)
        if base_method not in base_methods:
            raise PathtuneError(
                f"The method {method} must be one of these, or name one of them in `like`: "
                f"{', '.join(base_methods)}."
            )
        base_settings = flatten(base_methods[base_method])
        values = (
            load_preset(base_settings.pop("preset"))
            | flatten(study.set)
            | ({"data.source": source} if isinstance(source, str) else flatten(source))
            | {"backbone.name": backbone, **flatten(study.backbones[backbone])}
            | base_settings
            | method_settings
            | {"seed": seed}
        )
        if "data.source" not in values:
            raise PathtuneError(f"The data set {data} needs a source, or the key data.source.")
        text = format_params(values, path.parent)
        try:
            cells.append(Cell(data, backbone, method, check_params(read_yaml(text)), text))
        except PathtuneError as error:
            raise PathtuneError(f"For {method} on {data} with {backbone}, {error}") from None
    return study, cells
