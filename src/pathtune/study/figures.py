"""The papers' figures, for each data set and backbone of a study."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pathtune.report.style import STYLE
from pathtune.study.cells import CellResult
from pathtune.study.tables import Groups

Methods = Mapping[str, Sequence[CellResult]]


def write_figures(groups: Groups, directory: Path) -> None:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for (data, backbone), methods in groups.items():
            (directory / data / backbone).mkdir(parents=True, exist_ok=True)
            for name, draw in FIGURES.items():
                path = directory / data / backbone / f"{name}.png"
                path.unlink(missing_ok=True)
                if figure := draw(methods):
                    figure.suptitle(f"{data}, {backbone}")
                    figure.savefig(path, dpi=130)


def _plot_band(
    axes: Axes, x: Sequence[float], seeds: Sequence[Sequence[float]], label: str
) -> None:
    """The mean over seeds in a band from least to greatest, as far as every seed got."""
    length = min(map(len, seeds))
    values, x = np.array([one[:length] for one in seeds]), x[:length]
    (line,) = axes.plot(x, values.mean(axis=0), ".-", label=label)
    axes.fill_between(x, values.min(0), values.max(0), color=line.get_color(), alpha=0.2, lw=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def plot_curves(methods: Methods) -> Figure | None:
    trained = {name: runs for name, runs in methods.items() if all(one.curve for one in runs)}
    if not trained:
        return None
    figure = Figure((9, 3.4))
    for column, split in enumerate(("training", "validation"), start=1):
        axes = figure.add_subplot(1, 2, column, xlabel="scans", ylabel=f"{split} accuracy")
        for name, runs in trained.items():
            scans = [point[0] for point in runs[0].curve]
            _plot_band(axes, scans, [[point[column] for point in one.curve] for one in runs], name)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


def plot_boxes(methods: Methods) -> Figure:
    figure = Figure((2.5 + 1.1 * len(methods), 3.4))
    splits = " or ".join(sorted({runs[0].split for runs in methods.values()}))
    axes = figure.add_subplot(ylabel=f"{splits} accuracy")
    axes.boxplot([[one.accuracy for one in runs] for runs in methods.values()])
    axes.set_xticks(range(1, len(methods) + 1), list(methods))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def plot_layers(methods: Methods) -> Figure | None:
    """How many seeds left each gene adjustable."""
    searched = {name: runs for name, runs in methods.items() if runs[0].cell.params.pathnet.enabled}
    genes = list(dict.fromkeys(g for runs in searched.values() for one in runs for g in one.genes))
    if not searched:
        return None
    counts = np.array(
        [[sum(one.genes.get(g, 0) for one in runs) for runs in searched.values()] for g in genes]
    )
    figure = Figure((4 + 1.1 * len(searched), 1.2 + 0.15 * len(genes)))
    axes = figure.add_subplot(xlabel="seeds in which the gene ended adjustable")
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=1.6 * counts.max(), aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center", size=7)
    axes.set_xticks(range(len(searched)), list(searched))
    axes.set_yticks(range(len(genes)), genes, fontsize=7)
    return figure


def plot_trials(methods: Methods) -> Figure | None:
    searched = {name: runs for name, runs in methods.items() if all(one.trials for one in runs)}
    if not searched:
        return None
    figure = Figure((6, 3.4))
    axes = figure.add_subplot(xlabel="trial", ylabel="best validation accuracy so far")
    for name, runs in searched.items():
        best = [np.maximum.accumulate(one.trials).tolist() for one in runs]
        _plot_band(axes, range(1, len(best[0]) + 1), best, name)
    axes.legend()
    return figure


# The keys are the names of the PNG files.
FIGURES: dict[str, Callable[[Methods], Figure | None]] = {
    "curves": plot_curves,
    "boxes": plot_boxes,
    "layers": plot_layers,
    "trials": plot_trials,
}
