"""A head with its weights and its score on the validation split."""

from dataclasses import asdict, dataclass
from pathlib import Path

from pathtune.core.metrics import Score
from pathtune.core.serialization import read_json, write_json
from pathtune.networks.head_inputs import HeadInputs
from pathtune.networks.heads import (
    OUTPUT_BIAS,
    OUTPUT_KERNEL,
    HeadConfig,
    HiddenLayerConfig,
    describe_head,
)
from pathtune.networks.weights import GeneWeights, load_weights, save_weights

OUTPUT_SCALE_DIVISOR = 3.0


@dataclass(frozen=True)
class TrainedHead:
    head: HeadConfig
    weights: GeneWeights
    score: Score
    # None for the backbone's own features.
    inputs: HeadInputs | None = None

    def save(self, directory: Path) -> None:
        summary = {
            "description": describe_head(self.head),
            "hidden": [asdict(layer) for layer in self.head],
            "blocks": self.inputs and self.inputs.blocks,
            "score": asdict(self.score),
        }
        write_json(directory / "head.json", summary)
        if self.inputs:
            self.inputs.save(directory / "inputs.npz")
        save_weights(directory / "weights.npz", {0: self.weights})

    @classmethod
    def load(cls, directory: Path) -> TrainedHead:
        summary = read_json(directory / "head.json")
        head = tuple(HiddenLayerConfig(**layer) for layer in summary["hidden"])
        inputs = HeadInputs.load(directory / "inputs.npz") if summary["blocks"] else None
        return cls(
            head, load_weights(directory / "weights.npz")[0], Score(**summary["score"]), inputs
        )


def scale_output_weights(weights: GeneWeights, score: Score) -> GeneWeights:
    """Divide the output layer by `OUTPUT_SCALE_DIVISOR * score.temperature`.

    The argmax is unchanged. A confident head has gradients only on its few errors, and
    fine-tuning on those degrades the features.
    """
    scale = 1 / (OUTPUT_SCALE_DIVISOR * score.temperature)
    return weights | {key: weights[key] * scale for key in (OUTPUT_KERNEL, OUTPUT_BIAS)}
