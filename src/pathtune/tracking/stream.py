"""A stage's MLflow run, written by a process of its own.

Training then neither waits for MLflow nor fails with it, and a stage that is killed still has its
run closed.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pathtune.core.paths import ProjectPaths

WRITER_TIMEOUT_SECONDS = 120


class RunStream:
    def __init__(
        self,
        paths: ProjectPaths,
        name: str,
        params: Mapping[str, Any],
        key: str = "",
        description: str = "",
    ) -> None:
        """The run replaces earlier attempts, which have the same checkpoint `key`."""
        self._writer = subprocess.Popen(
            [sys.executable, "-m", "pathtune.tracking.writer"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            # Does not receive Ctrl-C, so that it can mark the run as killed.
            start_new_session=True,
        )
        # The writer detects a killed stage by the end of its input, so no fork may keep that open.
        assert self._writer.stdin is not None
        os.register_at_fork(after_in_child=self._writer.stdin.close)
        roots = [str(paths.root), str(paths.workspace)]
        self.send(
            paths=roots,
            name=name,
            params=params,
            key=key,
            description=description,
            started_at=time.time(),
        )

    def send(self, **message: Any) -> None:
        assert self._writer.stdin is not None
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=self._writer.stdin, flush=True)

    def finish(self) -> str:
        """Close the run as finished. Returns an error message, or an empty string."""
        self.send(finished=True)
        try:
            return self._writer.communicate(timeout=WRITER_TIMEOUT_SECONDS)[0].strip()
        except subprocess.TimeoutExpired:
            self._writer.kill()
            return f"MLflow writer process timed out after {WRITER_TIMEOUT_SECONDS} s"
