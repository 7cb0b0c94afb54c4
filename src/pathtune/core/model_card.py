"""model.json: what a program needs to know to use model.keras."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from pathtune.core.errors import PathtuneError
from pathtune.core.serialization import write_json

FORMAT_VERSION = 2


class IntensityRange(BaseModel):
    """The sample values of a deep image that become 0 and 255."""

    model_config = ConfigDict(frozen=True)

    low: float
    high: float
    is_float: bool


class Calibration(BaseModel):
    """The calibrated probabilities are proportional to `weights * output ** exponent`."""

    model_config = ConfigDict(frozen=True)

    exponent: float
    weights: list[float]


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    classes: list[str]
    image_size: int
    interpolation: str = Field(pattern="^(bicubic|bilinear)$")
    resize: str
    backbone: str
    geopath: dict[str, Any]
    # The blocks that the head reads; None for the last one alone.
    blocks: list[int] | None = None
    head: list[dict[str, Any]]
    # Already inside the model's last layer.
    temperature: float
    intensity_range: IntensityRange | None = None
    calibration: Calibration | None = None

    def save(self, directory: Path) -> None:
        write_json(directory / "model.json", self.model_dump())

    @classmethod
    def load(cls, directory: Path) -> ModelCard:
        if not all((directory / name).is_file() for name in ("model.json", "model.keras")):
            raise PathtuneError(
                f"{directory} is not a model directory: it needs model.json and model.keras. "
                "`dvc repro` writes them to data/model."
            )
        return cls.parse((directory / "model.json").read_bytes(), directory / "model.json")

    @classmethod
    def parse(cls, text: str | bytes, path: Path) -> ModelCard:
        """`path` is the file that holds `text`."""
        try:
            values = json.loads(text)
            if values["format_version"] > FORMAT_VERSION:
                raise PathtuneError(
                    f"{path} has format {values['format_version']}, and this pathtune reads up "
                    f"to {FORMAT_VERSION}. Install a newer pathtune."
                )
            return cls.model_validate(values)
        except (ValueError, KeyError, TypeError) as error:
            raise PathtuneError(f"{path} is damaged: {error}") from error
