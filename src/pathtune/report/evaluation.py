"""Writes the files of `pathtune evaluate`."""

from collections.abc import Iterator
from pathlib import Path

from pathtune.core.atomic import replace_atomically
from pathtune.core.errors import PathtuneError
from pathtune.core.serialization import write_csv, write_json
from pathtune.datasets.directory_names import format_names
from pathtune.report.predictions import Predictions
from pathtune.report.summary import format_accuracy
from pathtune.steps.prediction_files import OOD_COLUMNS
from pathtune.steps.scoring import Evaluation

COLUMNS = ("path", "label", "predicted", "confidence", *OOD_COLUMNS)
# The name of each file, and a text that only an earlier evaluation has in it.
FILE_MARKERS = {
    "metrics.json": b'"overlap_with_training"',
    "predictions.csv": f"{','.join(COLUMNS)}\n".encode(),
    "report.html": b"<title>pathtune evaluation</title>",
}


def check_output(directory: Path, force: bool) -> None:
    """Without `force`, only the files of an earlier evaluation may be replaced."""
    if directory.exists() and not directory.is_dir():
        raise PathtuneError(f"--output={directory} exists and is not a directory.")
    for name, marker in FILE_MARKERS.items():
        if not force and (path := directory / name).exists() and marker not in path.read_bytes():
            raise PathtuneError(
                f"{path} exists and is no earlier output of `pathtune evaluate`. "
                "Specify another --output, or --force to overwrite it."
            )


def summarize_evaluation(evaluation: Evaluation) -> Iterator[str]:
    """The result, and then a sentence for each kind of image that was left out or flagged."""
    metrics = evaluation.metrics
    yield (
        f"The model gets {format_accuracy(metrics, 'images')}; balanced accuracy is "
        f"{metrics['balanced_accuracy']:.1%}."
    )
    if (count := metrics["overlap_with_training"]) is None:
        yield "The model does not record its training images. Any among these flatter the result."
    elif count:
        yield f"Left out: {count:,} images that the model was trained or validated on."
    if unknown := metrics["unknown_classes"]:
        count, names = sum(unknown.values()), format_names(unknown)
        yield f"Left out: {count:,} images of classes that the model does not have: {names}."
    if evaluation.skipped:
        path, cause = evaluation.skipped[0]
        yield f"Left out: {metrics['skipped']:,} unusable files, such as {path} ({cause})."
    if (count := metrics["out_of_distribution"]) is not None:
        yield (
            f"{count / metrics['n']:.1%} are flagged as out of distribution; about 5% is normal "
            "for images like the training images."
        )


def write_evaluation(evaluation: Evaluation, title: str, directory: Path) -> None:
    # Matplotlib is slow to import.
    from pathtune.report.prediction_figures import PREDICTION_FIGURES
    from pathtune.report.rendering import draw_figures, render_page, render_thumbnail

    rows = [
        (one.path, label, one.predicted, one.confidence, *one.format_ood_cells())
        for label, one in evaluation.scored
    ]
    records = [dict(zip(COLUMNS, map(str, row), strict=True)) for row in rows]
    predictions = Predictions(evaluation.classes, records)
    with replace_atomically(directory / "metrics.json") as draft:
        write_json(draft, evaluation.metrics)
    with replace_atomically(directory / "predictions.csv") as draft:
        write_csv(draft, COLUMNS, rows)
    with replace_atomically(directory / "report.html") as draft:
        render_page(
            Path(__file__).with_name("evaluation.html"),
            draft,
            title=title,
            summaries=list(summarize_evaluation(evaluation)),
            figures=draw_figures(PREDICTION_FIGURES, predictions, None),
            predictions=predictions,
            mistakes=[
                records[row] | {"image": render_thumbnail(pixels)}
                for row, pixels in evaluation.mistakes.items()
            ],
            left_out=evaluation.skipped,
        )
