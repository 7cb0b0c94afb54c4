"""The files that accompany a model's weights, and their location in each export format."""

import base64
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathtune.core.errors import PathtuneError
from pathtune.core.model_card import ModelCard
from pathtune.datasets.training_images import TRAINING_IMAGES_FILE_NAME, TrainingImages
from pathtune.inference.ood import OOD_REFERENCE_FILE_NAME, OodReference

ATTACHMENT_NAMES = (OOD_REFERENCE_FILE_NAME, TRAINING_IMAGES_FILE_NAME)
ONNX_CARD_KEY, CARD_FILE_NAME = "pathtune", "pathtune.json"
SAVEDMODEL_CARD_PATH = Path("assets.extra", CARD_FILE_NAME)


@dataclass(frozen=True)
class ModelMetadata:
    card: ModelCard
    # File contents by name. A model from before 0.4.0 has none.
    attachments: dict[str, bytes]
    path: Path

    @classmethod
    def load(cls, directory: Path) -> ModelMetadata:
        card, paths = ModelCard.load(directory), (directory / name for name in ATTACHMENT_NAMES)
        return cls(card, {one.name: one.read_bytes() for one in paths if one.is_file()}, directory)

    @classmethod
    def from_onnx_properties(cls, properties: Mapping[str, str], path: Path) -> ModelMetadata:
        names = (name for name in ATTACHMENT_NAMES if name in properties)
        attachments = {name: base64.b64decode(properties[name]) for name in names}
        return cls(ModelCard.parse(properties[ONNX_CARD_KEY], path), attachments, path)

    @classmethod
    def from_litert_file(cls, path: Path) -> ModelMetadata:
        with zipfile.ZipFile(path) as archive:
            names = (name for name in ATTACHMENT_NAMES if name in archive.namelist())
            card = ModelCard.parse(archive.read(CARD_FILE_NAME), path)
            return cls(card, {name: archive.read(name) for name in names}, path)

    def parse_ood_reference(self) -> OodReference | None:
        return self._parse_attachment(OOD_REFERENCE_FILE_NAME, OodReference.from_bytes)

    def parse_training_images(self) -> TrainingImages | None:
        return self._parse_attachment(TRAINING_IMAGES_FILE_NAME, TrainingImages.from_bytes)

    def embed(self, path: Path, format_name: str) -> None:
        """Store it inside the export at `path`, by each format's own convention."""
        text = self.card.model_dump_json(indent=2)
        if format_name == "onnx":
            import onnx

            encoded = {k: base64.b64encode(value).decode() for k, value in self.attachments.items()}
            addition = onnx.ModelProto()
            onnx.helper.set_model_props(addition, {ONNX_CARD_KEY: text} | encoded)
            # Concatenated protocol buffers merge, so the weights need not be loaded.
            with path.open("ab") as file:
                file.write(addition.SerializeToString())
        elif format_name == "litert":
            with zipfile.ZipFile(path, "a") as archive:
                for name, content in ({CARD_FILE_NAME: text.encode()} | self.attachments).items():
                    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        else:
            (path / SAVEDMODEL_CARD_PATH).parent.mkdir(exist_ok=True)
            (path / SAVEDMODEL_CARD_PATH).write_text(text, encoding="utf-8")

    def _parse_attachment[T](self, name: str, parse: Callable[[bytes], T]) -> T | None:
        try:
            return parse(self.attachments[name]) if name in self.attachments else None
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise PathtuneError(f"{name} of {self.path} is damaged: {error}") from error


def read_export_card(path: Path, format_name: str) -> ModelCard | None:
    """None if `path` is no export of pathtune in this format."""
    # A foreign file makes the parsers raise errors of many types.
    with suppress(Exception):
        if format_name == "onnx":
            import onnx

            model = onnx.load_model_from_string(path.read_bytes())
            properties = {entry.key: entry.value for entry in model.metadata_props}
            return ModelMetadata.from_onnx_properties(properties, path).card
        if format_name == "litert":
            return ModelMetadata.from_litert_file(path).card
        return ModelCard.parse((path / SAVEDMODEL_CARD_PATH).read_bytes(), path)
    return None
