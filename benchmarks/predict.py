"""`pathtune predict` against a plain Keras script, as whole commands.

python -m benchmarks.predict data/model DIRECTORY_OF_JPEGS [EXPORT...]

The script always runs the model directory; pathtune runs that and then each export.
"""

import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

PLAIN = """
import sys, keras, keras_hub, numpy as np
model = keras.saving.load_model(sys.argv[1] + "/model.keras")
size = model.inputs[0].shape[1:3]
images = np.array([keras.utils.load_img(path, target_size=size) for path in sys.argv[2:]])
print(model.predict(images, verbose=0).argmax(axis=1))
"""


def measure_command(*command: object) -> float:
    start = time.monotonic()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return round(time.monotonic() - start, 1)


def main() -> None:
    model, directory, *exports = sys.argv[1:]
    for count in (1, 2000):
        paths = list(itertools.islice(Path(directory).rglob("*.jpg"), count))
        plain = measure_command(sys.executable, "-c", PLAIN, model, *paths)
        for name in (model, *exports):
            ours = measure_command("pathtune", "predict", name, *paths)
            row = {"model": name, "images": len(paths), "seconds": [ours, plain]}
            print(json.dumps(row | {"ratio": round(plain / ours, 2)}), flush=True)


if __name__ == "__main__":
    main()
