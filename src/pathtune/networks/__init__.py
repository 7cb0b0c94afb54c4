"""Backbones, genes and heads, and running a network on any weights.

Importing this package configures TensorFlow, and does not import it.
"""

import os

from pathtune.core.output_suppression import suppress_output
from pathtune.networks._compat import has_cpu_feature

DETERMINISM_FLAG = "--xla_gpu_deterministic_ops"

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
# Both backends would otherwise take all of a GPU's memory at their start.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# TensorFlow disables oneDNN on older CPUs. Its own kernels are slower there, and their rounding
# depends on an image's index in the batch, so that the activation cache would change results.
if has_cpu_feature("AVX2"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def request_determinism() -> None:
    """Make a GPU repeat its results, at some cost in speed. Call it before Keras is imported."""
    flags = os.environ.get("XLA_FLAGS", "")
    if DETERMINISM_FLAG not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {DETERMINISM_FLAG}=true".strip()


def import_keras(use_gpu: bool = True) -> None:
    """Import Keras without the messages that TensorFlow prints before it reads its log level."""
    with suppress_output():
        import keras
        import keras_hub  # noqa: F401 (registers its layers, which saved models name)

        if not use_gpu:
            from pathtune.networks.backend import hide_gpus

            hide_gpus()
        keras.ops.zeros(1)
