"""Test accuracy against time, from the rows of `benchmarks.suite` and `benchmarks.peers`.

python -m benchmarks.plot accuracy_time.png rows.jsonl [peers.jsonl ...]
"""

import math
import sys
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pathtune.report.style import STYLE

MAX_COLUMN_COUNT = 4
MARKERS = "os^Dv<>P"


def plot_accuracy(rows: pd.DataFrame, path: Path) -> None:
    """One panel for each set. A line joins the runs of one tool."""
    tools, sources = list(dict.fromkeys(rows.tool)), rows.groupby("source")
    column_count = min(len(sources), MAX_COLUMN_COUNT)
    row_count, lines = math.ceil(len(sources) / column_count), {}
    with matplotlib.rc_context(STYLE):
        figure = Figure((2.8 * column_count, 2.4 * row_count + 0.5), layout="constrained")
        for number, (source, part) in enumerate(sources, start=1):
            axes = figure.add_subplot(row_count, column_count, number, title=source)
            for tool, points in part.sort_values("seconds").groupby("tool"):
                index = tools.index(tool)
                style = f"C{index % 10}{MARKERS[index % len(MARKERS)]}-"
                (lines[tool],) = axes.plot(points.seconds, points.test_accuracy, style)
            axes.set(xlabel="seconds", xlim=(0, 1.1 * part.seconds.max()))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.margins(y=0.15)
        figure.supylabel("test accuracy")
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines))
        figure.savefig(path, dpi=100)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    tables = (pd.read_json(path, lines=True, dtype=False) for path in sys.argv[2:])
    rows = pd.concat(table.rename(columns={"variant": "tool"}) for table in tables)
    plot_accuracy(rows, Path(sys.argv[1]))


if __name__ == "__main__":
    main()
