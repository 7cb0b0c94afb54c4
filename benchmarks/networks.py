"""Features and training against plain float32 Keras, each pair measured in the same run.

python -m benchmarks.networks --source uc_merced.zip --backbones resnet50 dinov2_small
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pathtune.networks  # noqa: F401 (sets TensorFlow up as in a stage)
from pathtune.networks._compat import list_sublayers

# isort: split
import keras
import numpy as np
from keras import layers, ops

from benchmarks.timing import measure_seconds
from pathtune.core.arrays import Splits
from pathtune.core.geopath import create_top_geopath
from pathtune.core.params import DataParams, TrainingParams
from pathtune.networks.backbones import load_backbone
from pathtune.networks.backend import compile_function, has_gpu
from pathtune.networks.features import extract_features
from pathtune.networks.heads import LINEAR_HEAD, initialize_head
from pathtune.networks.network import Network
from pathtune.steps.prepare import prepare
from pathtune.training.backbone_artifacts import BackboneArtifacts
from pathtune.training.loop import Trainer, TrainState
from pathtune.training.trainer_factory import create_trainer

BATCH = 32
EPOCHS, STEPS, SIDE = (5, 40, 8192) if has_gpu() else (1, 2, 1024)


def measure_peak(dtype: str) -> float:
    """Multiply-adds a second in a matrix product."""
    square = ops.cast(keras.random.normal((SIDE, SIDE)), dtype)
    product = compile_function(ops.matmul)

    def products() -> None:
        np.asarray([product(square, square) for _ in range(16)][-1][0])

    return 16 * SIDE**3 / measure_seconds(products, repeats=5)


def create_full_trainer(
    network: Network, data: Splits, params: TrainingParams
) -> tuple[Trainer, TrainState]:
    """A trainer, and a state with every gene adjustable under a new linear head."""
    width, genes = network.model.output.shape[1], len(network.genes) + 1
    head = initialize_head(LINEAR_HEAD, width, data.class_count, np.random.default_rng(0))
    state = TrainState(create_top_geopath(genes, genes), LINEAR_HEAD, (*network.pretrained, head))
    return create_trainer(
        BackboneArtifacts("", network, None, None, "all"), data, params, (0,)
    ), state


def compare_with_keras(name: str, weights: str | None, data: Splits) -> Iterator[dict]:
    images, labels = np.array(data.train.inputs[: STEPS * BATCH]), data.train.labels
    model = load_backbone(name, images.shape[1], weights)
    network = Network(model, "auto")
    work, limit = sum(gene.cost for gene in network.genes), measure_peak(network.dtype)

    def create_row(task: str, ours: float, plain: float, passes: int) -> dict:
        return {
            "task": task,
            "backbone": name,
            "dtype": network.dtype,
            "images_a_second": [round(len(images) / time, 1) for time in (ours, plain)],
            "ratio": round(plain / ours, 2),
            "peak_gflops": round(2 * limit / 10**9),
            "fraction_of_peak": round(passes * work * len(images) / ours / limit, 2),
        }

    ours = measure_seconds(lambda: extract_features(network, network.pretrained, images))
    plain = measure_seconds(lambda: model.predict(images, BATCH, verbose=0))
    yield create_row("features", ours, plain, 1)

    trainer, state = create_full_trainer(network, data, TrainingParams())
    batches = zip(trainer.loader.iter_batches(0), itertools.repeat(1.0))
    ours = measure_seconds(lambda: trainer.train(state, itertools.islice(batches, EPOCHS * STEPS)))
    for layer in list_sublayers(model):
        if isinstance(layer, layers.BatchNormalization):
            layer.trainable = False
    stock = keras.Model(model.input, layers.Dense(data.class_count, "softmax")(model.output))
    stock.compile(keras.optimizers.Adam(1e-5), "sparse_categorical_crossentropy")
    plain = measure_seconds(lambda: stock.fit(images, labels[: len(images)], BATCH, EPOCHS, 0))
    yield create_row("training", ours / EPOCHS, plain / EPOCHS, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True)
    parser.add_argument("--backbones", nargs="+", default=["resnet18", "resnet50", "dinov2_small"])
    parser.add_argument("--weights", help="a local copy of the one backbone's weights")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        prepare(DataParams(source=options.source, image_size=224), 0, Path(directory))
        for name in options.backbones:
            for row in compare_with_keras(name, options.weights, Splits.load(Path(directory))):
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
