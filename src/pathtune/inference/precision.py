"""The number formats of an export."""

from enum import StrEnum


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16 weights"
    INT8 = "int8 weights and activations"
    INT8_WEIGHTS = "int8 weights"


# For each value of `--quantize`, the precisions to try, the fastest first.
QUANTIZATIONS = {"int8": (Precision.INT8, Precision.INT8_WEIGHTS), "float16": (Precision.FLOAT16,)}
