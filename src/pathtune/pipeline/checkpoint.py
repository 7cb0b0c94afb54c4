"""A stage's state between two generations, trials or epochs."""

import json
import os
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Checkpoint:
    """`key` is a digest of the data, parameters and code. A file of another key is ignored."""

    path: Path
    key: str

    def save(self, metadata: Any, state: Any) -> None:
        """Replace the file atomically. `metadata` is JSON, and can be read without Keras."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self._draft.open("wb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    archive.writestr(self.key, json.dumps(metadata))
                    with archive.open("state", "w", force_zip64=True) as member:
                        pickle.dump(state, member)
                file.flush()
                os.fsync(file.fileno())
            self._draft.replace(self.path)
        finally:
            self._draft.unlink(missing_ok=True)

    def load_metadata(self) -> Any:
        """None where there is no checkpoint for this key. A damaged file raises ValueError."""
        if not self.path.exists():
            return None
        try:
            with zipfile.ZipFile(self.path) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile("wrong checksum")
                has_key = self.key in archive.namelist()
                return json.loads(archive.read(self.key)) if has_key else None
        except Exception as error:
            raise ValueError(f"{self.path} is damaged") from error

    def load_state(self) -> Any:
        with zipfile.ZipFile(self.path) as archive, archive.open("state") as member:
            return pickle.load(member)

    def remove(self) -> None:
        for path in (self.path, self._draft):
            path.unlink(missing_ok=True)

    @property
    def _draft(self) -> Path:
        return self.path.with_suffix(".draft")
