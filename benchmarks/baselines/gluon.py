"""AutoGluon with ResNet-18. It runs in an environment of its own, without pathtune."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.multimodal import MultiModalPredictor
from PIL import Image

SECONDS = 600
SETTINGS = {
    "model.names": ["timm_image"],
    "model.timm_image.checkpoint_name": "resnet18.a1_in1k",
    # Its default rate is set for another backbone.
    "optim.lr": 2e-3,
}


def table(directory: Path, split: str) -> pd.DataFrame:
    images = np.load(directory / f"{split}.npy")
    paths = [str(directory / f"{split}-{row}.bmp") for row in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return pd.DataFrame({"image": paths, "label": np.load(directory / f"{split}_labels.npy")})


def main() -> None:
    directory, seed = Path(sys.argv[1]), int(sys.argv[2])
    train, validation, test = (table(directory, split) for split in ("train", "validation", "test"))
    predictor = MultiModalPredictor("label", "multiclass", path=directory / "gluon", verbosity=0)
    predictor.fit(
        train, tuning_data=validation, time_limit=SECONDS, hyperparameters=SETTINGS, seed=seed
    )
    row = {
        f"{name}_accuracy": predictor.evaluate(part)["accuracy"]
        for name, part in (("validation", validation), ("test", test))
    }
    print("\n" + json.dumps({"recipe": f"limit of {SECONDS} s"} | row), flush=True)


if __name__ == "__main__":
    main()
