"""The figures of a pipeline's searches and training."""

from collections.abc import Callable

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pathtune.report.results import Results, Rows
from pathtune.report.style import BLUE, GREY, ORANGE, PALE


def _get_column(rows: Rows, name: str) -> np.ndarray:
    return np.array([float(row[name] or "nan") for row in rows])


def plot_learning_curves(results: Results) -> Figure | None:
    if not results.epochs:
        return None
    figure = Figure((9, 3))
    epochs = _get_column(results.epochs, "epoch")
    for axes, measure in zip(figure.subplots(1, 2), ("accuracy", "loss"), strict=True):
        for split, colour in (("training", ORANGE), ("validation", BLUE)):
            axes.plot(
                epochs,
                _get_column(results.epochs, f"{split}_{measure}"),
                ".-",
                color=colour,
                label=split,
            )
        axes.axhline(
            results.backbone["probe"][measure],
            color=GREY,
            ls="--",
            label="linear probe, validation",
        )
        axes.set(xlabel="epoch", ylabel=measure)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.axes[0].legend()
    return figure


def plot_geopaths(results: Results) -> Figure:
    bouts, names = results.generations, [gene["name"] for gene in results.genes]
    if not bouts:
        return _plot_fixed_geopath(results.settings["geopath"], len(names))
    figure = Figure((9, 2.4 + 0.14 * len(names)))
    top, axes = figure.subplots(2, sharex=True, height_ratios=[1.2, 0.14 * len(names)])
    won = np.array([bout["won"] == "True" for bout in bouts])
    cells = np.array([[int(digit) for digit in bout["geopath"]] for bout in bouts]).T * (1 + won)
    columns = _get_column(bouts, "generation") + np.resize([-0.2, 0.2], len(bouts))
    colours = ListedColormap([PALE, "#9dbbdd", BLUE])
    edges = np.stack([columns - 0.19, columns + 0.19], axis=1).ravel()
    spaced = np.insert(cells.astype(float), range(1, len(bouts)), np.nan, axis=1)
    axes.pcolormesh(
        edges,
        np.arange(len(names) + 1) - 0.5,
        spaced,
        cmap=colours,
        vmin=0,
        vmax=2,
        ec="white",
        lw=0.3,
    )
    axes.set_yticks(range(len(names)), names, fontsize=7.5)
    axes.set_xlabel("generation (two contenders each)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    top.scatter(columns, _get_column(bouts, "validation_loss"), c=colours(1 + won), s=18)
    top.set_ylabel("validation loss")
    labels = ("fixed", "adjustable in the loser", "adjustable in the winner")
    handles = [Patch(color=colours(index), label=label) for index, label in enumerate(labels)]
    figure.legend(handles=handles, loc="outside upper right", ncols=3)
    return figure


def _plot_fixed_geopath(geopath: str, gene_count: int) -> Figure:
    """`geopath` lacks the genes that the head's blocks leave out."""
    cells = [1 + int(digit) for digit in geopath[:-1]] + [0] * (gene_count - len(geopath)) + [2]
    figure, colours = Figure((9, 1.2)), ListedColormap([PALE, GREY, BLUE])
    axes = figure.subplots()
    edges = np.arange(gene_count + 1) + 0.5
    axes.pcolormesh(edges, [0, 1], [cells], cmap=colours, vmin=0, vmax=2, ec="white", lw=0.5)
    axes.set(xlabel="gene, from the input to the classifier", yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    labels = ("dropped", "fixed", "adjustable")
    handles = [Patch(color=colours(index), label=label) for index, label in enumerate(labels)]
    figure.legend(handles=handles, loc="outside upper right", ncols=3)
    return figure


def plot_head_search(results: Results) -> Figure | None:
    if not results.trials:
        return None
    figure = Figure((9, 2.8))
    numbers, values = _get_column(results.trials, "trial"), _get_column(results.trials, "value")
    best_indices = [int(np.argmax(values[: count + 1])) for count in range(len(values))]
    for axes, measure in zip(figure.subplots(1, 2), ("accuracy", "loss"), strict=True):
        scores = _get_column(results.trials, f"validation_{measure}")
        axes.plot(numbers, scores, "o", color=GREY, ms=4, label="trial")
        axes.step(numbers, scores[best_indices], where="post", color=BLUE, label="chosen so far")
        axes.set(xlabel="trial", ylabel=f"validation {measure}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.axes[1].legend()
    return figure


def plot_time_by_stage(results: Results) -> Figure:
    figure = Figure((6, 2))
    axes = figure.subplots()
    bars = axes.barh(list(results.seconds), list(results.seconds.values()), color=BLUE)
    axes.bar_label(bars, fmt="%.0f s", padding=3)
    axes.invert_yaxis()
    axes.set_xlabel("seconds")
    return figure


# The keys are the names of the PNG files.
FIGURES: dict[str, Callable[[Results], Figure | None]] = {
    "learning_curves": plot_learning_curves,
    "geopaths": plot_geopaths,
    "head_search": plot_head_search,
    "time_by_stage": plot_time_by_stage,
}
