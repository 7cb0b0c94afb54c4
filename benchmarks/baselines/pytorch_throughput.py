"""Images a second of a plain PyTorch script in bfloat16, with its images already on the device.

It runs in an environment of its own, without pathtune. Weights are random, which changes no timing.
"""

import json
import sys

import numpy as np
import timm
import torch
from torch.nn.functional import cross_entropy

from benchmarks.timing import measure_seconds

BATCH_SIZE = 32
DEVICE, EPOCH_COUNT, STEP_COUNT = ("cuda", 5, 40) if torch.cuda.is_available() else ("cpu", 1, 2)
MODELS = {
    "resnet18": ("resnet18", {}),
    "resnet50": ("resnet50", {}),
    "dinov2_small": ("vit_small_patch14_dinov2", {"img_size": 224}),
}


def main() -> None:
    directory, backbone = sys.argv[1:]
    torch.backends.cudnn.benchmark = True
    images, labels = (
        torch.tensor(np.load(f"{directory}/train{suffix}.npy")[: STEP_COUNT * BATCH_SIZE]).to(
            DEVICE
        )
        for suffix in ("", "_labels")
    )
    name, options = MODELS[backbone]
    model = timm.create_model(name, num_classes=int(labels.max()) + 1, **options)
    # In evaluation mode throughout, which freezes BatchNorm's statistics.
    model = model.to(DEVICE, memory_format=torch.channels_last).eval()
    optimizer = torch.optim.Adam(model.parameters(), 1e-5, fused=True)

    @torch.autocast(DEVICE, torch.bfloat16)
    def compute_logits(pixels: torch.Tensor) -> torch.Tensor:
        return model(pixels.permute(0, 3, 1, 2) / 127.5 - 1).float()

    @torch.no_grad()
    def predict() -> None:
        torch.cat([compute_logits(x) for x in images.split(BATCH_SIZE)]).cpu()

    def train() -> None:
        for _ in range(EPOCH_COUNT):
            for rows in torch.randperm(len(images), device=DEVICE).split(BATCH_SIZE):
                optimizer.zero_grad()
                loss = cross_entropy(compute_logits(images[rows]), labels[rows].long())
                loss.backward()
                optimizer.step()
        loss.item()

    rates = {
        "features": len(images) / measure_seconds(predict),
        "training": EPOCH_COUNT * len(images) / measure_seconds(train),
    }
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
