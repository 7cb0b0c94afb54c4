"""The `pathtune` command. Each command imports what it needs, so that `--help` is quick."""

import os
from contextlib import closing
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pathtune.core.errors import PathtuneError
from pathtune.pipeline.deprecations import hide_deprecation_warnings
from pathtune.pipeline.terminal import TerminalProgress, exit_on_error, print_message

app = typer.Typer(
    description="Automatic transfer learning: from labelled images to a classifier.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
ModelDirectory = Annotated[
    Path, Argument(metavar="MODEL_DIR", help="A directory such as data/model.")
]
Model = Annotated[
    Path,
    Argument(metavar="MODEL", help="A directory such as data/model, or an ONNX or LiteRT export."),
]
Force = Annotated[bool, Option("--force", help="Overwrite files that pathtune did not write.")]


class TableFormat(StrEnum):
    CSV = "csv"
    JSON = "json"


class ExportFormat(StrEnum):
    ONNX = "onnx"
    LITERT = "litert"
    SAVEDMODEL = "savedmodel"


class Quantization(StrEnum):
    INT8 = "int8"
    FLOAT16 = "float16"


def _print_version(requested: bool) -> None:
    if requested:
        print(f"pathtune {version('pathtune')}")
        raise typer.Exit


@app.callback()
def configure_process(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    hide_deprecation_warnings()


@app.command()
def init(
    directory: Annotated[Path, Argument(metavar="DIR", help="A new or empty directory.")],
    data: Annotated[
        str,
        Option(
            metavar="SOURCE",
            help="A directory, a .zip, a label table, tfds:NAME or builtin:digits.",
        ),
    ],
    preset: Annotated[
        str, Option(help="quick, accurate, edge, paper-pathnet or paper-autofcl.")
    ] = "accurate",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A value for params.yaml.")
    ] = None,
) -> None:
    """Make a project that is ready for `dvc repro`."""
    from pathtune.project.create import init_project
    from pathtune.project.params_file import format_params, load_preset, parse_setting

    with exit_on_error():
        values = load_preset(preset) | {"data.source": data}
        values |= dict(map(parse_setting, settings or []))
        if summary := init_project(directory, format_params(values, Path())):
            print_message(summary)
    print_message(f"The project is ready. In {directory}, review params.yaml and run `dvc repro`.")


@app.command()
def upgrade(directory: Annotated[Path, Argument(metavar="DIR")] = Path()) -> None:
    """Update a project's dvc.yaml, stage scripts and pins to the installed version."""
    from pathtune.project.upgrade import upgrade_project

    with exit_on_error():
        for message in upgrade_project(directory):
            print_message(message)
    print_message("The project is up to date. `git status` shows what changed.")


@app.command()
def relink(directory: Annotated[Path, Argument(metavar="DIR")] = Path()) -> None:
    """After moving a project, let MLflow find the artifacts of its old runs."""
    with exit_on_error():
        if not (directory / "mlflow.db").is_file():
            raise PathtuneError(f"There is no mlflow.db in {directory.resolve()}.")
        from pathtune.tracking.store import relink as relink_store

        print_message(f"Updated {relink_store(directory)} locations.")


@app.command()
def study(
    file: Annotated[Path, Argument(metavar="STUDY.yaml")],
    output: Annotated[
        Path | None, Option(help="The directory for results. By default STUDY-results.")
    ] = None,
) -> None:
    """Run methods x data sets x backbones x seeds, and write tables and figures."""
    with exit_on_error(), closing(TerminalProgress()) as progress:
        from pathtune.study.run import run_study

        run_study(file, output or Path(f"{file.stem}-results"), progress)


@app.command()
def predict(
    model: Model,
    images: Annotated[list[Path], Argument(metavar="IMAGE_OR_DIRECTORY...")],
    output: Annotated[
        Path | None, Option(help="A .csv or .json file, instead of the terminal.")
    ] = None,
    top_k: Annotated[int, Option(min=1, help="How many classes to list for each image.")] = 1,
    table_format: Annotated[
        TableFormat | None, Option("--format", help="By default the output's extension, or csv.")
    ] = None,
    force: Force = False,
) -> None:
    """Classify images. An unreadable one gets an empty row, and the others go on."""
    from pathtune.steps.predict import Classifier
    from pathtune.steps.prediction_files import check_output, save_predictions

    with exit_on_error(), closing(TerminalProgress()) as progress:
        if missing := [str(path) for path in images if not path.exists()]:
            raise PathtuneError(f"No such file or directory: {', '.join(missing)}")
        if output:
            check_output(output, force)
        _start_runtime(model, progress)
        predictions = Classifier(model).predict(images, top_k, progress)
        for prediction in predictions:
            if prediction.error:
                progress.log_message(f"Skipped {prediction.path}: {prediction.error}")
        if all(prediction.error for prediction in predictions):
            raise PathtuneError("There is no readable image among these.")
        save_predictions(predictions, output, table_format)


@app.command()
def evaluate(
    model: Model,
    source: Annotated[str, Argument(metavar="SOURCE", help="Labelled images, as for init --data.")],
    output: Annotated[
        Path, Option(help="The directory for metrics.json, predictions.csv and report.html.")
    ] = Path("evaluation-results"),
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="How to read SOURCE, such as data.label_column."),
    ] = None,
    force: Force = False,
) -> None:
    """Score a model on labelled images, without those that it was trained on."""
    from pathtune.project.evaluate import evaluate as evaluate_source
    from pathtune.project.params_file import parse_setting

    with exit_on_error(), closing(TerminalProgress()) as progress:
        params = dict(map(parse_setting, settings or []))
        _start_runtime(model, progress)
        evaluate_source(model, source, output, params, force, progress)
    print_message(f"Wrote {output / 'report.html'}, metrics.json and predictions.csv.")


@app.command()
def export(
    model: ModelDirectory,
    export_format: Annotated[ExportFormat, Option("--format", case_sensitive=False)],
    output: Annotated[Path, Option(help="The file, or for savedmodel the directory, to write.")],
    quantize: Annotated[
        Quantization | None, Option(case_sensitive=False, help="Store the model in fewer bits.")
    ] = None,
    data: Annotated[
        str | None,
        Option(metavar="SOURCE", help="Labelled images for --quantize, outside of a project."),
    ] = None,
    force: Force = False,
) -> None:
    """Convert a model for another runtime, and check it there against the Keras model."""
    # Converting needs no GPU, and another process may be training on it.
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    with exit_on_error(), closing(TerminalProgress()) as progress:
        from pathtune.steps.export import export_model
        from pathtune.steps.export_files import get_labels_path

        error = export_model(model, export_format, output, force, quantize, data, progress)
    labels_path = get_labels_path(Path(os.path.abspath(output)))
    size = f" ({output.stat().st_size / 10**6:.1f} MB)" if output.is_file() else ""
    match = "" if quantize else f" It matches the Keras model to {error:.1g}."
    print_message(f"Wrote {output}{size} and {labels_path}.{match}")


def _start_runtime(model: Path, progress: TerminalProgress) -> None:
    """Import Keras and name its device, unless `model` is an export or is invalid."""
    if (model / "model.keras").is_file():
        from pathtune.core.model_card import ModelCard
        from pathtune.pipeline.device import describe_device
        from pathtune.pipeline.startup import preload_keras

        ModelCard.load(model)
        preload_keras()
        progress.log_message(describe_device())
