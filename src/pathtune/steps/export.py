"""Exports a model, and checks the export in its own runtime."""

import importlib.util
import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pathtune.core.callbacks import NO_PROGRESS, ProgressCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.output_suppression import suppress_output
from pathtune.inference.metadata import ModelMetadata
from pathtune.inference.precision import QUANTIZATIONS, Precision
from pathtune.inference.runtimes import load_runtime
from pathtune.networks import import_keras
from pathtune.networks.heads import count_head_layers
from pathtune.steps.export_files import SUFFIXES, check_output, install_export
from pathtune.steps.quantization import Converter, load_quantization_data, quantize_model

# On the logarithms, so that one class near 100 % cannot hide a fault: 1 % of each probability.
TOLERANCE = 0.01
CHECK_IMAGE_COUNT = 4
REQUIRED_MODULES = {
    "onnx": ("tf2onnx", "onnxruntime"),
    "litert": ("ai_edge_litert",),
    "savedmodel": ("tensorflow",),
}


def export_model(
    model_directory: str | os.PathLike[str],
    format: str,
    output: str | os.PathLike[str],
    force: bool = False,
    quantize: str | None = None,
    data: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = NO_PROGRESS,
) -> float:
    """Write `output` with its labels beside it, and return its largest error in a probability.

    Nothing is written unless the export agrees with the Keras model. `quantize` needs images: those
    of the model's project, or else of the labelled source `data`.
    """
    directory, format_name, quantize = Path(model_directory), format.lower(), quantize or ""
    _check_options(format_name, quantize.lower(), data)
    metadata, output = ModelMetadata.load(directory), Path(os.path.abspath(output))
    check_output(output, format_name, metadata.card, force)
    samples = load_quantization_data(metadata, data) if quantize else None
    import_keras()
    from pathtune.networks.backbones import load_model
    from pathtune.networks.backend import disable_tf32

    model = load_model(directory / "model.keras")
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent) as temporary_directory:
        draft = Path(temporary_directory) / f"model{SUFFIXES[format_name]}"
        convert = partial(_convert, model, len(metadata.card.head), format_name, draft)
        if samples:
            precisions = QUANTIZATIONS[quantize.lower()]
            error, metadata = quantize_model(metadata, precisions, samples, convert, progress)
        else:
            with disable_tf32():
                error = _export_exactly(model, metadata, format_name, convert)
        metadata.embed(draft, format_name)
        install_export(draft, output, metadata.card)
    return error


def _check_options(format_name: str, quantize: str, data: object) -> None:
    if format_name not in SUFFIXES:
        raise PathtuneError(f"format is {format_name!r}; use one of: {', '.join(SUFFIXES)}.")
    if quantize and quantize not in QUANTIZATIONS:
        raise PathtuneError(f"quantize is {quantize!r}; use one of: {', '.join(QUANTIZATIONS)}.")
    if quantize and format_name == "savedmodel":
        raise PathtuneError("--quantize needs --format onnx or litert.")
    if data and not quantize:
        raise PathtuneError("--data is used only with --quantize.")
    modules = REQUIRED_MODULES[format_name]
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise PathtuneError(
            f"Export to {format_name} needs {' and '.join(missing)}: "
            "install pathtune with its `export` extra."
        )


def _export_exactly(
    model: Any, metadata: ModelMetadata, format_name: str, convert: Converter
) -> float:
    from pathtune.networks.verification import create_check_images

    pixels = create_check_images(metadata.card.image_size, CHECK_IMAGE_COUNT).astype(np.float32)
    expected = np.asarray(model(pixels))
    path = convert(Precision.FLOAT32, pixels)
    if format_name == "savedmodel":
        import tensorflow as tf

        # Its variables live only as long as this object.
        loaded = tf.saved_model.load(str(path))
        run = loaded.serve
    else:
        runtime = load_runtime(path, metadata)

        def run(batch: np.ndarray) -> np.ndarray:
            return runtime.run(batch)[0]

    # One image alone and then a batch, because runtimes may fix the batch size.
    actual = np.concatenate([run(pixels[:1]), run(pixels[1:])])
    error = float(np.abs(actual - expected).max())
    if not np.all(np.abs(np.log((actual + 1e-6) / (expected + 1e-6))) <= TOLERANCE):
        raise PathtuneError(
            f"The {format_name} export does not compute what the Keras model does: "
            f"probabilities differ by up to {error:.2g}."
        )
    return error


def _convert(
    model: Any,
    hidden_layer_count: int,
    format_name: str,
    path: Path,
    precision: Precision,
    images: np.ndarray,
) -> Path:
    import keras

    from pathtune.networks.kernels import use_portable_operations

    use_portable_operations(model)
    features = model.layers[-count_head_layers(hidden_layer_count)].input
    with_features = keras.Model(model.inputs[0], [model.outputs[0], features], name=model.name)
    with_features(images[:1].astype(np.float32))
    try:
        with suppress_output():
            if format_name == "onnx":
                from pathtune.inference.onnx_conversion import convert_to_onnx

                convert_to_onnx(with_features, path, precision, images)
            elif format_name == "litert":
                from pathtune.inference.litert_conversion import convert_to_litert

                convert_to_litert(with_features, path, precision, images)
            else:
                model.export(str(path), "tf_saved_model", verbose=False)
    except Exception as error:
        raise PathtuneError(f"The export to {format_name} failed: {error}") from error
    return path
