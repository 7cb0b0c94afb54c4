"""The figures of a set of predictions."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pathtune.report.predictions import Predictions
from pathtune.report.style import BLUE, GREY, ORANGE

# Beyond this many classes, names on the confusion matrix's axes could not be read.
MAX_LABELLED_CLASSES = 110


def plot_confusion_matrix(predictions: Predictions) -> Figure:
    counts, classes = predictions.confusion, predictions.classes
    size = float(np.clip(3 + 0.25 * len(classes), 4, 12))
    figure = Figure((size, size))
    axes = figure.subplots()
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    # The root makes a single mistake visible beside a full diagonal.
    axes.imshow(np.sqrt(fractions), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="predicted", ylabel="true class")
    if len(classes) <= MAX_LABELLED_CLASSES:
        printable = ["".join(filter(str.isprintable, name)) for name in classes]
        names = [name if len(name) <= 24 else name[:23] + "…" for name in printable]
        font = 9 if len(classes) <= 40 else 6.5
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=font)
        axes.set_yticks(range(len(names)), names, fontsize=font)
    if len(classes) <= 30:
        for row, column in np.argwhere(counts):
            colour = "white" if fractions[row, column] > 0.35 else "black"
            axes.text(
                column,
                row,
                str(counts[row, column]),
                ha="center",
                va="center",
                color=colour,
                size=8,
            )
    return figure


def plot_reliability(predictions: Predictions) -> Figure:
    confidence, is_correct = predictions.confidences, predictions.is_correct
    bins = np.minimum((confidence * 10).astype(int), 9)
    members = [bins == index for index in np.unique(bins)]
    x, y = ([values[rows].mean() for rows in members] for values in (confidence, is_correct))
    figure = Figure((4.4, 3.6))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color=GREY)
    axes.scatter(x, y, [12 + 200 * rows.mean() for rows in members], color=BLUE)
    for rows, *point in zip(members, x, y, strict=True):
        axes.annotate(
            str(rows.sum()),
            (point[0], point[1]),
            (0, 9),
            textcoords="offset points",
            ha="center",
            size=7,
        )
    axes.set(
        xlabel="confidence (numbers count images)", ylabel="share that is right", ylim=(-0.05, 1.12)
    )
    axes.set_yticks(np.linspace(0, 1, 6))
    return figure


def plot_coverage(predictions: Predictions) -> Figure:
    order = np.argsort(-predictions.confidences, kind="stable")
    counts = np.arange(1, len(order) + 1)
    figure = Figure((4.4, 3.6))
    axes = figure.subplots()
    axes.plot(counts / len(order), np.cumsum(predictions.is_correct[order]) / counts, color=BLUE)
    rows = predictions.list_coverage_rows()
    axes.plot([row.coverage for row in rows], [row.accuracy for row in rows], "o", color=ORANGE)
    axes.set(xlabel="coverage: the most confident images", ylabel="accuracy on those")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


# The keys are the names of the PNG files.
PREDICTION_FIGURES: dict[str, Callable[[Predictions], Figure | None]] = {
    "confusion_matrix": plot_confusion_matrix,
    "reliability": plot_reliability,
    "coverage": plot_coverage,
}
