"""Whether another device, backend or precision computes what float32 on the CPU does.

python -m benchmarks.agreement --source uc_merced.zip --write reference.npz    # on the CPU
KERAS_BACKEND=jax python -m benchmarks.agreement --source uc_merced.zip reference.npz
"""

import argparse
import itertools
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.ablation import create_params
from benchmarks.networks import create_full_trainer
from pathtune.core.arrays import Splits
from pathtune.core.params import Params
from pathtune.networks.backbones import load_backbone
from pathtune.networks.features import extract_features
from pathtune.networks.network import Network
from pathtune.steps.prepare import prepare

IMAGES, STEPS = 16, 10


def compute_outputs(data: Splits, params: Params, precision: str) -> dict[str, np.ndarray]:
    """Features before and after a few steps on all genes, and those steps' losses."""
    name = params.backbone.name
    model = load_backbone(name, params.data.image_size, params.backbone.weights)
    network, images = Network(model, precision), data.validation.inputs[:IMAGES]
    trainer, state = create_full_trainer(network, data, params.training)
    losses = []
    for batch in itertools.islice(trainer.loader.iter_batches(0), STEPS):
        state, metrics = trainer.train(state, [(batch, 0.2)])
        losses.append(metrics.loss)
    return {
        "features": extract_features(network, network.pretrained, images),
        "losses": np.array(losses),
        "tuned_features": extract_features(network, state.weights, images),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--source", required=True)
    parser.add_argument("--set", action="append", default=[], help="SECTION.KEY=VALUE")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    params = create_params(options.source, 0, options.set)
    with TemporaryDirectory() as directory:
        prepare(params.data, 0, Path(directory))
        data = Splits.load(Path(directory))
        if options.write:
            return np.savez(options.reference, **compute_outputs(data, params, "float32"))
        reference = np.load(options.reference)
        for precision in ("float32", "bfloat16"):
            errors = {
                name: float(np.linalg.norm(value - reference[name]) / np.linalg.norm(value))
                for name, value in compute_outputs(data, params, precision).items()
            }
            print(json.dumps({"precision": precision, "relative_errors": errors}), flush=True)


if __name__ == "__main__":
    main()
