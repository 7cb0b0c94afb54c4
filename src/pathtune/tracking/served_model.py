"""The logged MLflow model: encoded image files in, class names and probabilities out.

MLflow copies this file into the model and runs it when the model is loaded.
"""

import base64
import binascii
from typing import Any

import mlflow
import pandas as pd
from mlflow.pyfunc.model import PythonModel


def _decode_payload(value: str | bytes) -> bytes:
    """Text is base64, never a path: a client must not make the server read its files.

    MLflow decodes base64 for `dataframe_records` and `dataframe_split`, but not for `inputs` and
    `instances`. No image file is valid base64.
    """
    content = value.encode() if isinstance(value, str) else bytes(value)
    try:
        return base64.b64decode(content.translate(None, b"\r\n"), validate=True)
    except binascii.Error:
        return content


class ServedModel(PythonModel):  # type: ignore[misc]
    def load_context(self, context: Any) -> None:
        from pathtune.steps.predict import Classifier  # logging the model must not start Keras

        self._classifier = Classifier(context.artifacts["model"])

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        # No annotations: MLflow would derive a signature from them.
        images = list(map(_decode_payload, model_input["image"]))
        predictions = self._classifier.predict(images, top_k=len(self._classifier.classes))
        rows = [
            (
                one.predicted,
                one.confidence,
                dict(one.top),
                one.error,
                one.ood_score,
                one.out_of_distribution,
            )
            for one in predictions
        ]
        columns = [
            "predicted",
            "confidence",
            "probabilities",
            "error",
            "ood_score",
            "out_of_distribution",
        ]
        return pd.DataFrame(rows, columns=columns, dtype=object)


mlflow.models.set_model(ServedModel())
