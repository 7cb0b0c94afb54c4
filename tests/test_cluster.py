"""A real Ray cluster of two nodes on this machine."""

import os
import signal
import threading
import time

import pytest

from pathtune.core.callbacks import Callbacks, CheckpointCallback
from pathtune.core.errors import PathtuneError
from pathtune.core.executor import LOCAL_EXECUTOR
from pathtune.core.params import AutoFCLParams, ExecutorParams, PathNetParams, TrainingParams
from pathtune.pipeline.cluster import open_executor
from pathtune.search.autofcl.search import search_head
from pathtune.search.context import StepContext
from pathtune.search.pathnet.search import search_geopath
from pathtune.study.cells import run_cells
from pathtune.study.plan import load_study
from tests.support.images import write_shapes
from tests.support.networks import is_bit_identical

STUDY = """
methods: [proposal-3]
data: {{shapes: images}}
backbones: {{tiny: {{backbone.name: {}}}}}
seeds: [0]
set: {{data.image_size: 32, pathnet.generations: 1}}
"""


@pytest.fixture(scope="module")
def address():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # With this, Ray stays on loopback and does not look for the machine's own address.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        # Ray's own daemons use deprecated APIs.
        patch.delenv("PYTHONWARNINGS")
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        for _ in range(2):
            cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
        yield cluster.address
        ray.shutdown()
        cluster.shutdown()


def test_a_job_that_no_node_can_take_is_refused(address):
    with pytest.raises(PathtuneError, match="No node has the 1 CPUs and 9 GPUs"):
        open_executor(ExecutorParams(name="ray", address=address, gpus_per_job=9.0))


@pytest.fixture(scope="module")
def executor(address):
    return open_executor(ExecutorParams(name="ray", address=address))


def workers(executor):
    """The node and process of each of two jobs."""

    def where(_):
        import ray

        time.sleep(1)
        return ray.get_runtime_context().get_node_id(), os.getpid()

    return dict(executor.create_mapper(where)(range(2)))


def test_both_searches_give_the_local_result_also_when_a_worker_is_killed(
    backbone, shapes, executor
):
    processes = workers(executor)
    assert len(processes) == 2

    class Killer(CheckpointCallback):
        def save_checkpoint(self, state):
            if len(processes) == 2:
                os.kill(processes.popitem()[1], signal.SIGKILL)

    def search(where, checkpoints):
        context = StepContext(Callbacks(checkpoints=checkpoints), open_executor=lambda: where)
        params = PathNetParams(enabled=True, generations=2, bout_steps=2)
        adapted, bouts = search_geopath(backbone, shapes, params, TrainingParams(), 0, context)
        params = AutoFCLParams(trials=4, random_trials=2, epochs=2, parallel_trials=2)
        best, trials = search_head(backbone.features, params, 0, context)
        return [*adapted.changed.values(), best.weights], (bouts, trials)

    (weights, history), (local_weights, local) = (
        search(executor, Killer()),
        search(LOCAL_EXECUTOR, CheckpointCallback()),
    )
    assert history == local
    assert all(map(is_bit_identical, weights, local_weights, strict=True))


def test_a_job_whose_worker_dies_runs_again(executor, tmp_path):
    def die_once(number):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return 2 * number

    assert list(executor.create_mapper(die_once)([1, 2, 3])) == [2, 4, 6]


def test_a_job_without_a_gpu_sees_none(executor):
    assert list(executor.create_mapper(os.getenv)(["CUDA_VISIBLE_DEVICES"])) == ["-1"]


def test_a_jobs_error_arrives_as_itself(executor):
    with pytest.raises(ZeroDivisionError):
        list(executor.create_mapper(lambda number: 1 / number)([0]))


@pytest.mark.slow
def test_study_cells_give_the_local_result_also_when_a_worker_is_killed(
    executor, tiny_backbone, tmp_path
):
    write_shapes(tmp_path / "images", 12)
    (tmp_path / "s.yaml").write_text(STUDY.format(tiny_backbone))
    _, cells = load_study(tmp_path / "s.yaml")
    processes = workers(executor)

    def kill_in_the_middle():
        while not list(tmp_path.glob("ray/cells/**/data/timings/prepare.json")):
            time.sleep(0.1)
        for process in processes.values():
            os.kill(process, signal.SIGKILL)

    def results(cells, name, where):
        actual = [outcome for _, outcome in run_cells(cells, tmp_path / name, where)]
        return [(one.accuracy, one.genes, one.curve) for one in actual]

    killer = threading.Thread(target=kill_in_the_middle, daemon=True)
    killer.start()
    (actual,) = results(cells, "ray", executor)
    assert not killer.is_alive()
    assert [actual] == results(cells, "local", LOCAL_EXECUTOR)
