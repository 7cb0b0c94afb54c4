"""The state that the stages of one DVC command share."""

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from pathtune.core.paths import ProjectPaths
from pathtune.core.serialization import read_json, write_json


@dataclass
class Invocation:
    """The time limit counts from `started_at`, so stages from DVC's cache cost none of it."""

    path: Path
    # Empty for a stage that is run by hand, which shares nothing.
    id: str
    # A `time.monotonic()` timestamp, which is comparable between the processes of one boot.
    started_at: float
    has_reported_device: bool = False
    keras_import_seconds: float = 0.0

    @classmethod
    def load(cls, paths: ProjectPaths, invocation_id: str) -> Invocation:
        path = paths.root / ".dvc/tmp/pathtune/invocation.json"
        with suppress(OSError, ValueError):
            if invocation_id and (values := read_json(path))["id"] == invocation_id:
                return cls(path, **values)
        invocation = cls(path, invocation_id, time.monotonic())
        invocation._save()
        return invocation

    @property
    def process_id(self) -> int:
        return int(self.id.split()[0])

    def record_keras_import(self, seconds: float) -> None:
        self.keras_import_seconds = seconds
        self._save()

    def restart_clock(self, elapsed_seconds: float = 0.0) -> None:
        self.started_at = time.monotonic() - elapsed_seconds
        self._save()

    def claim_device_message(self) -> bool:
        """True for only the first caller."""
        is_first, self.has_reported_device = not self.has_reported_device, True
        self._save()
        return is_first

    def _save(self) -> None:
        # On a full disk, each stage behaves as if it were run by hand.
        with suppress(OSError):
            if self.id:
                write_json(self.path, {k: v for k, v in asdict(self).items() if k != "path"})


def is_run_by_dvc() -> bool:
    return "DVC_STAGE" in os.environ


def get_invocation_id() -> str:
    """The process ID and the start time of the DVC command."""
    if is_run_by_dvc():
        # DVC sets the variable for the stage and for the shell that starts it.
        with suppress(psutil.Error):
            for process in psutil.Process().parents():
                if "DVC_STAGE" not in process.environ():
                    return f"{process.pid} {process.create_time()}"
    return ""
