"""The layer search's results and their files. No Keras."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pathtune.core.geopath import Geopath, describe_geopath, parse_geopath
from pathtune.core.serialization import read_json, write_json
from pathtune.networks.weights import GeneWeights, Weights, load_weights, save_weights


@dataclass(frozen=True)
class GeopathResult:
    """One contender's bout. The fields are the columns of generations.csv."""

    generation: int
    geopath: str
    won: bool
    # The contender with the higher score wins.
    score: float
    scans: float
    training_loss: float
    training_accuracy: float
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True)
class GeopathWeights:
    """A geopath, and the weights of each gene that does not run its pretrained ones."""

    geopath: Geopath
    changed: dict[int, GeneWeights]
    # Whether fine-tuning may fix the lower genes to meet a time limit.
    is_upper_bound: bool = False

    @property
    def changes_features(self) -> bool:
        return any(gene < len(self.geopath) - 1 for gene in self.changed)

    def merge(self, pretrained: Weights) -> Weights:
        """The weights of all genes."""
        genes = dict(enumerate(pretrained)) | self.changed
        return tuple(genes[gene] for gene in range(len(self.geopath)))

    def save(self, directory: Path, gene_names: Sequence[str]) -> None:
        summary = describe_geopath(self.geopath, gene_names)
        write_json(directory / "geopath.json", summary | {"is_upper_bound": self.is_upper_bound})
        save_weights(directory / "weights.npz", self.changed)

    @classmethod
    def load(cls, directory: Path) -> GeopathWeights:
        summary = read_json(directory / "geopath.json")
        weights = load_weights(directory / "weights.npz")
        return cls(parse_geopath(summary["genes"]), weights, summary["is_upper_bound"])
