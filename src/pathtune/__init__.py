"""Automatic transfer learning: from labelled images to a classifier.

The public API is imported on first use, so `import pathtune` does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathtune.core.errors import PathtuneError
    from pathtune.project.evaluate import evaluate
    from pathtune.project.train import TrainResult, train
    from pathtune.steps.export import export_model
    from pathtune.steps.predict import Classifier
    from pathtune.steps.prediction_files import Prediction

__all__ = [
    "Classifier",
    "PathtuneError",
    "Prediction",
    "TrainResult",
    "evaluate",
    "export_model",
    "train",
]

_MODULES = {
    "Classifier": "steps.predict",
    "PathtuneError": "core.errors",
    "Prediction": "steps.prediction_files",
    "TrainResult": "project.train",
    "evaluate": "project.evaluate",
    "export_model": "steps.export",
    "train": "project.train",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
