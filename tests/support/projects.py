"""Running the commands that a user runs."""

import csv
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

from pathtune.tracking import UNTRACKED_VARIABLE

SMALL = {
    "data.image_size": 32,
    "pathnet.enabled": True,
    "pathnet.generations": 2,
    "pathnet.bout_steps": 3,
    "autofcl.trials": 3,
    "autofcl.random_trials": 2,
    "autofcl.epochs": 3,
    "finetune.epochs": 4,
}


def run(*command, cwd=None, fails=False, env=None):
    """Standard output and error of a command that must succeed, or fail without a traceback."""
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, timeout=600
    )
    output = done.stdout + done.stderr
    assert bool(done.returncode) == fails, output
    assert "Traceback" not in output, output
    assert not re.search(r"Warning: .*deprecat", output, re.IGNORECASE), output
    return output


def run_repro_untracked(project, *targets):
    """`dvc repro` without MLflow, whose writers take a third of a small run."""
    return run("dvc", "repro", *targets, cwd=project, env=os.environ | {UNTRACKED_VARIABLE: "1"})


def init(directory, source, backbone, **settings):
    values = SMALL | {"backbone.name": backbone} | settings
    options = [part for key, value in values.items() for part in ("--set", f"{key}={value}")]
    run("pathtune", "init", directory, "--data", source, "--preset", "quick", *options)
    return directory


def list_executed_stages(output):
    """Without `fingerprint`, which always runs."""
    return re.findall(r"Running stage '(?!fingerprint)(\w+)'", output)


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@contextmanager
def run_pipeline_until(project, path):
    """A running `dvc repro`, from the moment when `path` exists."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        ["dvc", "repro"], cwd=project, start_new_session=True, **pipes
    ) as running:
        while not path.exists():
            assert running.poll() is None, running.communicate()[0]
            time.sleep(0.01)
        yield running


def interrupt(project, path, number):
    """Signals DVC and its stage as a terminal would; SIGKILL takes the MLflow writer too."""
    with run_pipeline_until(project, path) as running:
        family = psutil.Process(running.pid).children(recursive=True)
        os.killpg(running.pid, number)
        for process in family if number == signal.SIGKILL else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        output = running.communicate()[0]
    assert running.returncode
    assert "Traceback" not in output, output
    return output


def commit_all(project):
    run("git", "add", "--all", cwd=project)
    identity = "-c", "user.name=t", "-c", "user.email=t@localhost"
    run("git", *identity, "commit", "--allow-empty", "--message", "t", cwd=project)
