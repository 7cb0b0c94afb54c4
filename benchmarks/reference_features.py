"""Compares each downloadable backbone's features with its maker's own code.

python -m benchmarks.reference_features PYTHON [hf://NAME ...]

PYTHON is that of an environment with timm and transformers.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from pathtune.core.params import BACKBONES
from pathtune.networks.backbones import load_backbone, load_model
from pathtune.networks.network import Network

REFERENCE = """
import sys, numpy as np, timm, torch, transformers
directory, *repositories = sys.argv[1:]
x = torch.tensor(np.load(f"{directory}/pixels.npy")).permute(0, 3, 1, 2) / 255
torch.set_grad_enabled(False)
def scaled(mean, std):
    return (x - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]
for number, name in enumerate(repositories):
    if name.startswith("timm/"):
        model = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
        config = model.pretrained_cfg
        y = model.forward_features(scaled(config["mean"], config["std"])).mean((2, 3))
        y = model.head.norm(y[..., None, None]).flatten(1) if "convnext" in name else y
    else:
        config = transformers.AutoImageProcessor.from_pretrained(name)
        model = transformers.AutoModel.from_pretrained(name)
        tokens = model(scaled(config.image_mean, config.image_std)).last_hidden_state
        y = torch.cat([tokens[:, 0], tokens.mean(1)], 1)
    np.save(f"{directory}/{number}.npy", y)
"""


def main() -> None:
    photos = load_sample_images().images
    pixels = np.array([Image.fromarray(photo).resize((224, 224)) for photo in photos])
    origins = {name: name for name in sys.argv[2:]} or BACKBONES
    hub = {name: origin[5:] for name, origin in origins.items() if origin.startswith("hf://")}
    with TemporaryDirectory() as directory:
        np.save(f"{directory}/pixels.npy", pixels)
        subprocess.run([sys.argv[1], "-c", REFERENCE, directory, *hub.values()], check=True)
        for number, name in enumerate(hub):
            load_backbone(name, 224).save(f"{directory}/saved.keras")
            network = Network(load_model(Path(directory, "saved.keras")))
            actual = network.infer(network.pretrained, pixels, 0, network.end)
            expected = np.load(f"{directory}/{number}.npy")
            error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
            print(f"{name}: {len(network.genes) + 1} genes, relative error {error:.1g}", flush=True)


if __name__ == "__main__":
    main()
