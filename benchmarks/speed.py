"""The head search and `prepare` against stock tools, each pair in the same run.

python -m benchmarks.speed --source uc_merced.zip [heads] [photos]
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pathtune.networks  # noqa: F401 (sets TensorFlow up as in a stage)
from pathtune.core.params import BackboneParams
from pathtune.networks.backbones import load_backbone
from pathtune.networks.network import Network
from pathtune.search.context import StepContext

# isort: split
import keras
import keras_tuner
import numpy as np
from keras import layers
from PIL import Image

from benchmarks.timing import measure_seconds
from pathtune.core.arrays import Splits
from pathtune.core.params import AutoFCLParams, DataParams
from pathtune.search.autofcl.search import search_head
from pathtune.search.autofcl.space import ACTIVATIONS, DROPOUTS, UNITS
from pathtune.search.backbone import select_backbone
from pathtune.steps.prepare import prepare

TRIALS = 50


class StockTuner(keras_tuner.BayesianOptimization):
    """Its own trial runner needs TensorBoard, which TensorFlow no longer installs."""

    def run_trial(self, trial: keras_tuner.engine.trial.Trial, features: Splits) -> dict:
        choose = trial.hyperparameters
        model = keras.Sequential([keras.Input(features.train.inputs.shape[1:])])
        for index in range(choose["hidden"]):
            units, activation = choose[f"units{index}"], choose[f"activation{index}"]
            model.add(layers.Dense(units, activation, kernel_initializer="he_normal"))
            model.add(layers.Dropout(choose[f"dropout{index}"]))
            model.add(layers.BatchNormalization())
        model.add(layers.Dense(features.class_count, "softmax"))
        model.compile(
            keras.optimizers.Adagrad(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
        )
        plateau = keras.callbacks.ReduceLROnPlateau(factor=0.1**0.5, patience=5)
        train, validation = features.train, features.validation
        history = model.fit(
            train.inputs,
            train.labels,
            epochs=20,
            validation_data=(validation.inputs, validation.labels),
            callbacks=[plateau],
            verbose=0,
        )
        return {"val_accuracy": max(history.history["val_accuracy"])}


def measure_heads(data: Splits, temporary_directory: Path) -> Iterator[dict]:
    network = Network(load_backbone("resnet18", 224), "auto")
    block_features = select_backbone(
        BackboneParams(), lambda *_: network, data, 0, StepContext()
    ).features
    features = block_features.last
    params = AutoFCLParams(
        trials=TRIALS, random_trials=20, judge="validation_accuracy", inputs="last"
    )
    start = time.monotonic()
    best, _ = search_head(block_features, params, 0, StepContext())
    ours = time.monotonic() - start
    space = keras_tuner.HyperParameters()
    space.Int("hidden", 0, 2)
    for index in range(2):
        for name, values in (("units", UNITS), ("activation", ACTIVATIONS), ("dropout", DROPOUTS)):
            space.Choice(f"{name}{index}", list(values))
    tuner = StockTuner(
        objective="val_accuracy",
        max_trials=TRIALS,
        num_initial_points=20,
        seed=1,
        hyperparameters=space,
        directory=temporary_directory,
    )
    tuner.oracle.verbose = 0
    plain = measure_seconds(lambda: tuner.search(features), warm_up=False, repeats=1)
    yield {
        "what": f"head search, {TRIALS} trials",
        "seconds": [round(ours, 1), round(plain, 1)],
        "ratio": round(plain / ours, 2),
        "validation_accuracy": [best.score.accuracy, tuner.oracle.get_best_trials()[0].score],
    }


def measure_photos(data: Splits, temporary_directory: Path) -> Iterator[dict]:
    """The source's images at 12 megapixels, with grain so that they compress like photos."""
    grain = np.random.default_rng(0).normal(0, 3, (3000, 4000, 1)).astype(np.int16)
    paths = [temporary_directory / f"photos/{index % 2}/{index}.jpg" for index in range(80)]
    for path, pixels in zip(paths, data.train.inputs[::7], strict=False):
        path.parent.mkdir(parents=True, exist_ok=True)
        large = np.asarray(Image.fromarray(pixels).resize((4000, 3000), Image.Resampling.BILINEAR))
        Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)
    params = DataParams(source=str(temporary_directory / "photos"), image_size=224)
    ours = measure_seconds(
        lambda: prepare(params, 0, temporary_directory / "prepared"), warm_up=False
    )
    read = keras.utils.image_dataset_from_directory
    plain = measure_seconds(
        lambda: list(read(params.source, image_size=(224, 224), verbose=False)), False
    )
    yield {
        "what": f"prepare, {len(paths)} photos of {paths[0].stat().st_size / 10**6:.1f} MB",
        "seconds": [round(ours, 2), round(plain, 2)],
        "ratio": round(plain / ours, 2),
    }


def main() -> None:
    parts = {"heads": measure_heads, "photos": measure_photos}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        prepare(DataParams(source=options.source, image_size=224), 0, Path(directory))
        for name in options.parts:
            for row in parts[name](Splits.load(Path(directory)), Path(directory)):
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
