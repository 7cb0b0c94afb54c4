"""Writes a pipeline's figures and its report."""

from collections import Counter
from pathlib import Path

from pathtune.core.candidates import CANDIDATE_TITLES
from pathtune.core.params import Params, flatten
from pathtune.report.figures import FIGURES
from pathtune.report.prediction_figures import PREDICTION_FIGURES
from pathtune.report.rendering import draw_figures, render_page, render_thumbnail
from pathtune.report.results import Results
from pathtune.report.summary import (
    MIN_LABEL_AGREEMENT,
    summarize_checks,
    summarize_result,
    summarize_stages,
)


def write_report(params: Params, results: Results, directory: Path) -> None:
    left_out = [(row["path"], row["status"]) for row in results.manifest if row["status"] != "ok"]
    figures = draw_figures(FIGURES, results, directory / "figures")
    figures |= draw_figures(PREDICTION_FIGURES, results.predictions, directory / "figures")
    mistakes = zip(*(results.mistakes[key] for key in ("rows", "images", "heat_maps")), strict=True)
    issues = zip(results.label_issues["rows"], results.label_issue_images, strict=True)
    render_page(
        Path(__file__).with_name("page.html"),
        directory / "report.html",
        results=results,
        summary=summarize_result(results),
        stage_summaries=[*summarize_stages(results, params), *summarize_checks(results)],
        candidates=CANDIDATE_TITLES,
        params=flatten(params.model_dump()),
        figures=figures,
        splits=Counter(row["split"] for row in results.manifest),
        left_out=left_out,
        problems=Counter(status.partition(":")[0] for _, status in left_out),
        predictions=results.predictions,
        mistakes=[
            results.predictions.rows[row] | {"image": render_thumbnail(pixels, heat_map)}
            for row, pixels, heat_map in mistakes
        ],
        min_label_agreement=MIN_LABEL_AGREEMENT,
        label_issues=[row | {"image": render_thumbnail(pixels)} for row, pixels in issues],
    )
