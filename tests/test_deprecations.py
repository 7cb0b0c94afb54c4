"""A deprecation is an error in the tests, and invisible to users."""

import os
import subprocess
import sys
import warnings

import pytest
from sklearn.linear_model import LogisticRegression

import pathtune
from tests.support.projects import run

EMIT_WARNINGS = """
import warnings
warnings.simplefilter("always")  # as libraries do when they are imported
for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    warnings.warn("first", category)
warnings.warn("The second is deprecated.")
warnings.warn("third", RuntimeWarning)
"""
ENTRY_POINTS = {
    "cli": "from pathtune.cli import app; app(['upgrade'], standalone_mode=False)",
    "stage": "from pathtune.pipeline.runner import run_stage; run_stage('fingerprint')",
}


def get_user_environment():
    return {key: value for key, value in os.environ.items() if key != "PYTHONWARNINGS"}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_users_see_other_warnings_but_no_deprecation(entry_point, tmp_path):
    run("pathtune", "init", tmp_path, "--data", "builtin:digits")
    code = ENTRY_POINTS[entry_point] + EMIT_WARNINGS
    output = run(sys.executable, "-c", code, cwd=tmp_path, env=get_user_environment())
    assert output.count("Warning: ") == 1
    assert "RuntimeWarning: third" in output


def test_a_worker_of_mlflow_ui_prints_no_deprecation(tmp_path):
    code = "import mlflow.server.fastapi_app"
    output = run(sys.executable, "-c", code, cwd=tmp_path, env=get_user_environment())
    assert "deprecat" not in output.lower()


def test_a_deprecation_that_a_library_attributes_to_itself_is_an_error():
    with pytest.raises(FutureWarning, match="deprecated"):
        LogisticRegression(C=2).fit([[0], [1]], [0, 1])


def test_a_deprecation_in_a_user_warning_is_an_error():
    with pytest.raises(UserWarning):
        warnings.warn("Argument `alpha` is deprecated.", stacklevel=1)


def test_a_deprecation_that_tensorflow_logs_is_an_error():
    code = compile("import tensorflow as tf; tf.test.is_gpu_available()", pathtune.__file__, "exec")
    with pytest.raises(DeprecationWarning, match="is_gpu_available"):
        exec(code, {})


def test_a_deprecation_is_an_error_in_a_subprocess():
    code = "import datetime, pathtune.cli as c; c.configure_process(); datetime.datetime.utcnow()"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 1
    assert "DeprecationWarning" in process.stderr
