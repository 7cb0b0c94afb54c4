"""A faster import of Keras, for processes that run nothing but pathtune."""

import gc
import os
import sys
import time

import pathtune.networks  # noqa: F401 (configures TensorFlow)
from pathtune.core.output_suppression import suppress_output

# Keras, KerasHub and TensorFlow import these where they find them, for features that pathtune does
# not use. That is a third of their import time.
OPTIONAL_MODULES = ("jax", "sklearn", "pandas", "matplotlib", "kagglehub", "tensorflow_text")


def preload_keras() -> float:
    """Import Keras without running an operation, and return the seconds that it took."""
    started_at = time.monotonic()
    required = {"jax"} if os.environ.get("KERAS_BACKEND") == "jax" else set()
    hidden = set(OPTIONAL_MODULES) - required - set(sys.modules)
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        with suppress_output():
            import keras_hub  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]
        # Modules live until exit, so later collections can skip them.
        gc.freeze()
        gc.enable()
    return time.monotonic() - started_at
