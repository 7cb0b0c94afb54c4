"""Suppresses the output of native libraries."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suppress_output() -> Iterator[None]:
    """Discard standard output and error, also what native code writes to the descriptors."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with open(os.devnull, "wb") as null:
        _redirect(dict.fromkeys(saved, null.fileno()))
    try:
        yield
    finally:
        _redirect(saved)
        for copy in saved.values():
            os.close(copy)


def _redirect(targets: dict[int, int]) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    for descriptor, target in targets.items():
        os.dup2(target, descriptor)
