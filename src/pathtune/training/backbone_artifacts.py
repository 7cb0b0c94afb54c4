"""The outputs of the backbone stage. Only `BackboneArtifacts.load` imports Keras."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathtune.core.geopath import CLASSIFIER_GENE
from pathtune.core.serialization import read_csv, read_json, write_csv, write_json
from pathtune.networks.head_inputs import BlockFeatures
from pathtune.training.probe import Probe

if TYPE_CHECKING:
    from pathtune.networks.network import Network


@dataclass(frozen=True)
class BackboneArtifacts:
    name: str
    network: Network
    # Of the training and validation images, under the pretrained weights.
    features: BlockFeatures
    probe: Probe
    flips: str
    # One row for each candidate in each round of `backbone.name: auto`.
    ranking: list[dict[str, Any]] = field(default_factory=list)
    # The side of the images after the network's own downscaling.
    input_size: int = 0
    # The candidates that were too slow for the time limit.
    skipped: list[str] = field(default_factory=list)

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.network.model.save(directory / "backbone.keras")
        self.features.save(directory)
        self.probe.save(directory)
        rows = [(gene.name, gene.kind, gene.parameters, gene.cost) for gene in self.network.genes]
        kernel_size = self.probe.kernel.size
        rows.append((CLASSIFIER_GENE, "dense", kernel_size + self.probe.bias.size, kernel_size))
        header = ("gene", "name", "kind", "parameters", "multiply_adds")
        write_csv(directory / "genes.csv", header, [(n, *row) for n, row in enumerate(rows)])
        summary = {
            "name": self.name,
            "flips": self.flips,
            "precision": self.network.dtype,
            "probe": asdict(self.probe.score),
            "ranking": self.ranking,
            "input_size": self.input_size,
            "skipped": self.skipped,
        }
        write_json(directory / "backbone.json", summary)

    @classmethod
    def load(cls, directory: Path) -> BackboneArtifacts:
        from pathtune.networks.backbones import load_model
        from pathtune.networks.network import Network

        summary = read_json(directory / "backbone.json")
        network = Network(load_model(directory / "backbone.keras"), summary["precision"])
        features, probe = BlockFeatures.load(directory), Probe.load(directory)
        details = (summary[key] for key in ("flips", "ranking", "input_size", "skipped"))
        return cls(summary["name"], network, features, probe, *details)


def read_backbone_name(directory: Path) -> str:
    return str(read_json(directory / "backbone.json")["name"])


def read_gene_names(directory: Path) -> list[str]:
    return [row["name"] for row in read_csv(directory / "genes.csv")]
