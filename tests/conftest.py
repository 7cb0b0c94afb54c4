import logging
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from pathtune.core.arrays import Splits
from pathtune.core.params import DataParams
from pathtune.steps.prepare import prepare

# The tests compare results bit for bit, and run in two processes that cannot share a GPU's memory.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

import pathtune.networks  # configures TensorFlow, before any test imports it
import pathtune.networks.backend
from tests.support.images import write_shapes

# `dvc repro` finds `python` on the PATH, and the tests must not log to a user's own server.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    os.environ["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))
    # TensorFlow logs its deprecations with the caller's file name, instead of warning.
    logger = logging.getLogger("tensorflow")
    logger.setLevel(logging.WARNING)
    logger.addFilter(raise_on_own_deprecation)


def raise_on_own_deprecation(record):
    message = record.getMessage()
    if message.startswith(f"From {Path(pathtune.__file__).parent}") and "deprecated" in message:
        raise DeprecationWarning(message)
    return True


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    from tests.support.networks import tiny_cnn

    path = tmp_path_factory.mktemp("backbone") / "tiny.keras"
    tiny_cnn().save(path)
    return path


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """The training and validation arrays of three classes of shapes."""
    root = tmp_path_factory.mktemp("shapes")
    write_shapes(root / "images", 40)
    prepare(DataParams(source=str(root / "images"), image_size=32), 0, root / "out")
    return Splits.load(root / "out")


@pytest.fixture
def backbone(tiny_backbone, shapes):
    from tests.support.networks import create_backbone

    return create_backbone(tiny_backbone, shapes)
