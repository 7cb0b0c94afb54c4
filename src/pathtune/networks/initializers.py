"""Builds layers without drawing the random weights that are about to be overwritten."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
from keras import initializers

from pathtune.networks.weights import Tensor

_RANDOM_INITIALIZERS = (
    initializers.VarianceScaling,
    initializers.RandomNormal,
    initializers.RandomUniform,
    initializers.TruncatedNormal,
)

# Overlapping patches could be undone in the wrong order.
_PATCH_LOCK = threading.RLock()


def _replace_in_current_thread(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A program that uses `pathtune.Classifier` can build its own models in other threads."""
    thread_id = threading.get_ident()

    def initialize(self: Any, shape: tuple[int, ...], dtype: str | None = None) -> Tensor:
        if threading.get_ident() != thread_id:
            return original(self, shape, dtype)
        return np.zeros(shape, dtype or np.float32)

    return initialize


@contextmanager
def skip_random_initializers() -> Iterator[None]:
    """They return zeros. JAX otherwise compiles a generator for each shape, for seconds each."""
    with _PATCH_LOCK, ExitStack() as stack:
        for initializer in _RANDOM_INITIALIZERS:
            replacement = _replace_in_current_thread(initializer.__call__)
            stack.enter_context(patch.object(initializer, "__call__", replacement))
        yield
