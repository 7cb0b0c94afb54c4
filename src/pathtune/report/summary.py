"""The sentences that say what a run achieved, what each search chose, and what a limit cut."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pathtune.core.candidates import CANDIDATE_TITLES, FINETUNED, LINEAR_PROBE, SEARCHED_HEAD
from pathtune.core.params import Params
from pathtune.networks.head_inputs import describe_blocks
from pathtune.report.results import Results

SIGNIFICANCE_LEVEL = 0.05
# A limit counts as overrun from this multiple of it on.
OVERRUN_RATIO = 1.05
# A wider 95 % interval of validation accuracy hides the differences that settings usually make.
MAX_INTERVAL_WIDTH = 0.06
# Where the linear model agrees with fewer labels, most of its objections are its own errors.
MIN_LABEL_AGREEMENT = 0.75


def format_accuracy(metrics: Mapping[str, Any], noun: str) -> str:
    low, high = metrics["accuracy_ci95"]
    return (
        f"{metrics['accuracy']:.1%} of {metrics['n']:,} {noun} right "
        f"(95% interval {low:.1%} to {high:.1%})"
    )


def summarize_result(results: Results) -> str:
    split, selected = results.split, results.metrics["selected"]
    metrics = results.metrics[split]
    probe_accuracy = results.metrics["baselines"][LINEAR_PROBE][f"{split}_accuracy"]
    result = format_accuracy(metrics, f"{split} images")
    if selected == LINEAR_PROBE:
        has_trained = results.generations or results.trials or results.epochs
        reason = (
            "Training gained nothing on validation" if has_trained else "Nothing else was trained"
        )
        return f"{reason}, so the linear probe is shipped: it gets {result}."
    if split != "test":
        meaning = "these images chose the model, so the comparison proves nothing"
    elif metrics["accuracy"] == probe_accuracy:
        meaning = "it gained nothing"
    else:
        p_value = results.comparison["p_value"]
        change = "gain" if metrics["accuracy"] > probe_accuracy else "loss"
        chance = (
            "too large to be chance" if p_value < SIGNIFICANCE_LEVEL else "that could be chance"
        )
        meaning = (
            f"a {change} {chance} ({'p < 0.001' if p_value < 0.001 else f'p = {p_value:.2g}'})"
        )
    text = (
        f"The {CANDIDATE_TITLES[selected]} gets {result}, "
        f"against {probe_accuracy:.1%} for the linear probe: {meaning}."
    )
    if results.card.calibration:
        text += (
            " The classes are imbalanced, so it was chosen by balanced accuracy, which is "
            f"{metrics['balanced_accuracy']:.1%}."
        )
    return text


def summarize_stages(results: Results, params: Params) -> list[str]:
    """One sentence for each stage. Gains are in validation accuracy, which made the choices."""
    return [
        *_summarize_backbone(results),
        f"Layer search: {_summarize_layer_search(results, params)}.",
        f"Head search: {_summarize_head_search(results, params)}.",
        f"Fine-tuning: {_summarize_finetuning(results, params)}.",
        *_summarize_overrun(results, params),
    ]


def summarize_checks(results: Results) -> Iterator[str]:
    """The model's cost, and a sentence for each problem that was found in the data."""
    cost, checks, validation = results.cost, results.checks, results.metrics["validation"]
    milliseconds = cost["latency_milliseconds"]
    yield f"Model: {cost['megabytes']:.1f} MB, and {milliseconds:.0f} ms for one image in Keras."
    count = results.label_issues["suspect_count"]
    if count and results.label_issues["agreement"] >= MIN_LABEL_AGREEMENT:
        yield f"Labels: {count:,} look{'s' * (count == 1)} wrong; see reports/label_issues.csv."
    if count := len(checks["near_duplicates"]):
        accuracy = checks["distinct_accuracy"]
        yield (
            f"Near-duplicates: {count:,} {results.split} images nearly equal a training image"
            + ("." if accuracy is None else f"; without them, accuracy is {accuracy:.1%}.")
        )
    low, high = validation["accuracy_ci95"]
    if high - low > MAX_INTERVAL_WIDTH:
        yield (
            f"Validation: with {validation['n']:,} images, its accuracy is known to "
            f"±{50 * (high - low):.0f} points, too wide to choose between runs that are closer."
        )


def _summarize_backbone(results: Results) -> Iterator[str]:
    backbone = results.backbone
    if backbone["input_size"] < results.card.image_size:
        name, size = backbone["name"], backbone["input_size"]
        yield f"Backbone: {name} runs at {size} px for the time limit, also in the linear probe."
    if backbone["skipped"]:
        yield f"Backbone: the time limit ruled out {', '.join(backbone['skipped'])}."


def _summarize_layer_search(results: Results, params: Params) -> str:
    genes = f"{len(results.geopath['adjustable'])} of {len(results.genes)} genes"
    count, planned = len(results.generations) // 2, params.pathnet.generations
    if not params.pathnet.enabled:
        return "disabled"
    if not count:
        return f"skipped for the time limit; {genes} are adjustable"
    is_initial = results.generations[0]["geopath"] == results.geopath["genes"]
    text = f"{'kept its first geopath,' if is_initial else 'chose'} {genes}, "
    text += f"in {_format_count(count, planned, 'generation')}"
    if (adapted_accuracy := _get_adapted_probe_accuracy(results, params)) is None:
        return text
    change = _format_change(results.backbone["probe"]["accuracy"], adapted_accuracy)
    return f"{text}; a linear probe goes {change}"


def _summarize_head_search(results: Results, params: Params) -> str:
    if not params.autofcl.enabled:
        return "disabled; the head is linear"
    planned = 1 if params.autofcl.strategy == "original" else params.autofcl.trials
    blocks, head = results.head["blocks"], results.head["description"]
    trials = _format_count(len(results.trials), planned, "trial")
    adapted_accuracy = _get_adapted_probe_accuracy(results, params)
    if adapted_accuracy is not None and not blocks and not results.head["hidden"]:
        return f"gained nothing over the linear head on the last block, in {trials}"
    inputs = f"blocks {describe_blocks(blocks)}" if blocks else "the last block"
    text = f"chose the head {head!r} on {inputs}, in {trials}"
    if adapted_accuracy is None:
        return text
    change = _format_change(adapted_accuracy, results.head["score"]["accuracy"])
    return f"{text}; the head goes {change}"


def _summarize_finetuning(results: Results, params: Params) -> str:
    if not results.epochs:
        return "disabled" if params.finetune.epochs == 0 else "skipped for the time limit"
    before, after = (results.comparison["validation"][name] for name in (SEARCHED_HEAD, FINETUNED))
    count = len(results.epochs)
    genes = f"{results.settings['geopath'].count('1')} of {len(results.genes)} genes"
    change = _format_change(before["accuracy"], after["accuracy"])
    text = f"in {_format_count(count, count, 'epoch')} on {genes}, the model goes {change}"
    if not results.comparison["is_refitted"]:
        return text
    last = sum(bool(row["validation_loss"]) for row in results.epochs)
    return f"{text}, as of epoch {last}; the rest also trained on the validation images"


def _summarize_overrun(results: Results, params: Params) -> Iterator[str]:
    limit_seconds = 60 * (params.time_limit_minutes or math.inf)
    if results.pipeline_seconds > OVERRUN_RATIO * limit_seconds:
        yield (
            f"Time limit: {limit_seconds:.0f} s was overrun, at {results.pipeline_seconds:.0f} s "
            "before the report. Features, the probe and the test always run."
        )


def _get_adapted_probe_accuracy(results: Results, params: Params) -> float | None:
    """Of the linear probe after the layer search, if the head search fitted one."""
    if not params.autofcl.enabled:
        return float(results.head["score"]["accuracy"])
    first = results.trials[0]
    return float(first["validation_accuracy"]) if first["epochs"] == "0" else None


def _format_count(count: int, planned_count: int, noun: str) -> str:
    if count < planned_count:
        return f"{count} of {planned_count} {noun}s (time limit)"
    return f"{count} {noun}{'s' * (count != 1)}"


def _format_change(before: float, after: float) -> str:
    return f"from {before:.1%} to {after:.1%} on validation"
