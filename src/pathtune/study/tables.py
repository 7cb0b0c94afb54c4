"""A study's results as tables."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pathtune.core.serialization import write_csv
from pathtune.study.cells import CellResult
from pathtune.study.plan import Published

# For each data set and backbone, each method's outcomes: one for each seed.
Groups = dict[tuple[str, str], dict[str, list[CellResult]]]


def group_results(results: Sequence[CellResult]) -> Groups:
    groups: Groups = defaultdict(lambda: defaultdict(list))
    for one in results:
        groups[one.cell.data, one.cell.backbone][one.cell.method].append(one)
    return groups


def write_tables(
    results: Sequence[CellResult], published: Sequence[Published], directory: Path
) -> str:
    """Writes cells.csv, table.csv and table.md, and returns the last one's text."""
    names = "data", "backbone", "method"
    columns = "split", "accuracy", "adjusted_parameters", "head", "seconds"
    cells = [
        [*(getattr(one.cell, name) for name in names), one.cell.params.seed]
        + [getattr(one, column) for column in columns]
        for one in results
    ]
    write_csv(directory / "cells.csv", (*names, "seed", *columns), cells)
    papers = {(one.data, one.backbone, one.method): one.accuracy for one in published}
    rows = []
    lines = [
        "| Data | Backbone | Method | Split | Seeds | Accuracy, % | Published, % | Adjusted, M |",
        "|---" * 8 + "|",
    ]
    for (data, backbone), methods in group_results(results).items():
        for method, runs in methods.items():
            values = [one.accuracy for one in runs]
            mean, paper = np.mean(values), papers.get((data, backbone, method))
            deviation = np.std(values, ddof=1) if len(runs) > 1 else None
            adjusted = round(np.mean([one.adjusted_parameters for one in runs]))
            start = data, backbone, method, runs[0].split, len(runs)
            rows.append((*start, mean, deviation, min(values), max(values), paper, adjusted))
            cells_text = (
                *start,
                f"{100 * mean:.1f}" + ("" if deviation is None else f" ± {100 * deviation:.1f}"),
                "" if paper is None else f"{100 * paper:g}",
                f"{adjusted / 10**6:.2f}",
            )
            lines.append(f"| {' | '.join(map(str, cells_text))} |")
    statistics = "mean", "deviation", "min", "max", "published", "adjusted_parameters"
    write_csv(directory / "table.csv", (*names, "split", "seeds", *statistics), rows)
    text = "\n".join([*lines, "", "Accuracy is the mean ± the standard deviation over seeds.", ""])
    (directory / "table.md").write_text(text, encoding="utf-8")
    return text
