"""A PyTorch script with timm: a probe first, then layer-wise decay on a cosine schedule.

It runs in an environment of its own, without pathtune.
"""

import json
import math
import sys

import numpy as np
import timm
import torch
from timm.optim import create_optimizer_v2
from torch.nn.functional import cross_entropy

EPOCHS, BATCH_SIZE, RATE, LAYER_DECAY = 15, 32, 2e-3, 0.9
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def load_split(directory: str, name: str) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = (torch.tensor(np.load(f"{directory}/{name}{x}.npy")) for x in ("", "_labels"))
    return (images.permute(0, 3, 1, 2) / 255 - MEAN) / DEVIATION, labels


def fit_probe(model: torch.nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    with torch.no_grad():
        parts = [model.forward_head(model.forward_features(x), True) for x in images.split(64)]
    features, head = torch.cat(parts), model.get_classifier()
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        loss = cross_entropy(head(features), labels) + head.weight.square().sum() / len(labels)
        loss.backward()
        return loss

    optimizer.step(compute_loss)


@torch.no_grad()
def print_result(recipe: str, model: torch.nn.Module, splits: dict) -> None:
    row = {"recipe": recipe}
    for name, (images, labels) in splits.items():
        predicted = torch.cat([model(x) for x in images.split(64)]).argmax(1)
        row[f"{name}_accuracy"] = round((predicted == labels).float().mean().item(), 4)
    print(json.dumps(row), flush=True)


def main() -> None:
    directory, seed, flips = sys.argv[1:]
    torch.manual_seed(int(seed))
    images, labels = load_split(directory, "train")
    # In evaluation mode throughout, which freezes BatchNorm's statistics.
    model = timm.create_model("resnet18.a1_in1k", True, num_classes=int(labels.max()) + 1).eval()
    model = model.to(memory_format=torch.channels_last)
    fit_probe(model, images, labels)
    optimizer = create_optimizer_v2(model, "adamw", RATE, 0.05, layer_decay=LAYER_DECAY)
    step, step_count = 0, EPOCHS * math.ceil(len(labels) / BATCH_SIZE)
    axes = [axis for axis, name in ((3, "horizontal"), (2, "vertical")) if name in flips]
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(labels)).split(BATCH_SIZE):
            step, x = step + 1, images[rows]
            factor = (
                min(1, 10 * step / step_count) * (1 + math.cos(math.pi * step / step_count)) / 2
            )
            for group in optimizer.param_groups:
                group["lr"] = RATE * group["lr_scale"] * factor
            for axis in axes:
                x = torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(axis), x)
            optimizer.zero_grad()
            cross_entropy(model(x), labels[rows], label_smoothing=0.1).backward()
            optimizer.step()
    splits = {name: load_split(directory, name) for name in ("validation", "test")}
    print_result(f"{EPOCHS} epochs", model, splits)


if __name__ == "__main__":
    main()
