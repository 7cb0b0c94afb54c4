"""The labels file of an export, and which existing files it may replace."""

from pathlib import Path

from pathtune.core.atomic import replace_atomically
from pathtune.core.errors import PathtuneError
from pathtune.core.model_card import ModelCard
from pathtune.inference.metadata import read_export_card

SUFFIXES = {"onnx": ".onnx", "litert": ".tflite", "savedmodel": ""}


def get_labels_path(output: Path) -> Path:
    """`birds.onnx` and `birds` give `birds.labels.txt`; `birds.v1` gives `birds.v1.labels.txt`."""
    stem = output.stem if output.suffix.lower() in SUFFIXES.values() else output.name
    return output.with_name(f"{stem}.labels.txt")


def check_output(output: Path, format_name: str, card: ModelCard, force: bool) -> None:
    """Without `force`, only an earlier export and its own labels file may be replaced."""
    expects_directory = not SUFFIXES[format_name]
    if output.exists() and output.is_dir() != expects_directory:
        kind = "directory" if expects_directory else "file"
        raise PathtuneError(f"--output={output} exists and is not a {kind}. Specify another path.")
    if force:
        return
    earlier = read_export_card(output, format_name)
    if earlier is None and output.exists() and (output.is_file() or any(output.iterdir())):
        raise PathtuneError(
            f"--output={output} exists and is no earlier export of pathtune. "
            "Specify another path, or --force to overwrite it."
        )
    labels_path = get_labels_path(output)
    if not labels_path.exists() or labels_path.read_bytes() == _format_labels(card):
        return
    stem = labels_path.name.removesuffix(".labels.txt")
    siblings = ((output.with_name(stem + suffix), name) for name, suffix in SUFFIXES.items())
    is_shared = any(path != output and read_export_card(path, name) for path, name in siblings)
    if is_shared or earlier is None or labels_path.read_bytes() != _format_labels(earlier):
        raise PathtuneError(
            f"{labels_path} exists and lists other classes. "
            "Specify another --output, or --force to overwrite it."
        )


def install_export(draft: Path, output: Path, card: ModelCard) -> None:
    """Move `draft` to `output`. Other files in an output directory stay."""
    if draft.is_dir():
        for path in sorted(path for path in draft.rglob("*") if path.is_file()):
            target = output / path.relative_to(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.move(target)
    else:
        draft.replace(output)
    with replace_atomically(get_labels_path(output)) as labels_draft:
        labels_draft.write_bytes(_format_labels(card))


def _format_labels(card: ModelCard) -> bytes:
    lines = (" ".join(name.splitlines()) + "\n" for name in card.classes)
    return "".join(lines).encode(errors="backslashreplace")
