"""The locations of a project's inputs and outputs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

STAGES = ("prepare", "backbone", "pathnet", "autofcl", "finetune", "report")


@dataclass(frozen=True)
class ProjectPaths:
    """`root` is where the stages run. Under `dvc exp run --temp`, it is a copy of `workspace`."""

    root: Path
    workspace: Path

    @classmethod
    def from_root(cls, root: Path, workspace: Path | None = None) -> Self:
        return cls(root.absolute(), (workspace or root).absolute())

    def resolve_input(self, path: str) -> Path:
        """A path from params.yaml. A temporary copy lacks the files that git does not track."""
        expanded = os.path.expanduser(path)
        return (
            self.root / expanded if (self.root / expanded).exists() else self.workspace / expanded
        )

    def get_timing_file(self, stage: str) -> Path:
        return self.root / f"data/timings/{stage}.json"

    def get_checkpoint_file(self, stage: str) -> Path:
        return self.root / f"data/checkpoints/{stage}.zip"

    def get_fingerprint_file(self, stage: str) -> Path:
        return self.root / f"fingerprints/{stage}.json"

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def prepared(self) -> Path:
        return self.root / "data/prepared"

    @property
    def backbone(self) -> Path:
        return self.root / "data/backbone"

    @property
    def pathnet(self) -> Path:
        return self.root / "data/pathnet"

    @property
    def autofcl(self) -> Path:
        return self.root / "data/autofcl"

    @property
    def finetune(self) -> Path:
        return self.root / "data/finetune"

    @property
    def model(self) -> Path:
        return self.root / "data/model"

    @property
    def reports(self) -> Path:
        return self.root / "reports"
