import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest
from numpy.testing import assert_array_equal
from support.line_fit import CODE, DATA

import instan
from instan import DataError, InstanWarning
from instan.runs import many

DATASETS = [DATA | {"y": [k * y for y in DATA["y"]]} for k in range(1, 9)]


def assert_same(fits, expected):
    for fit, other in zip(fits, expected, strict=True):
        assert_array_equal(fit.draws(), other.draws())


def processes(workers):
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, processes])
def test_the_executor_has_no_effect_and_a_failure_costs_one_fit(model, pool):
    expected = model.sample_many(DATASETS, seed=1, iter_sampling=50)
    assert len({fit.settings.seed for fit in expected}) == len(DATASETS)
    alone = model.sample(DATASETS[3], seed=expected[3].settings.seed, iter_sampling=50)
    assert_same([alone], expected[3:4])
    with pool(2) as executor, pytest.warns(InstanWarning, match="1 of 8 fits failed.*index 0"):
        first, *fits = model.sample_many(
            [{"x": [1]}, *DATASETS[1:]], executor=executor, seed=1, iter_sampling=50
        )
    assert isinstance(first, DataError) and "y is missing" in str(first)
    assert_same(fits, expected[1:])


def test_a_pool_whose_worker_dies_keeps_the_finished_jobs():
    with processes(1) as executor:
        first, second = many.run_all(eval, ["1 + 1", "__import__('os')._exit(1)"], executor)
    assert first == 2 and isinstance(second, Exception)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_a_dask_cluster_that_loses_a_worker(model):
    from distributed import Client, LocalCluster

    options = {"seed": 1, "iter_sampling": 20_000, "thin": 200, "parallel_chains": 1}
    expected = model.sample_many(DATASETS, **options)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        workers, killed = client.run(os.getpid), threading.Event()

        def kill_a_busy_worker():
            deadline = time.monotonic() + 60
            while not killed.is_set() and time.monotonic() < deadline:
                for address, tasks in client.processing().items():
                    if tasks and not killed.is_set():
                        os.kill(workers[address], signal.SIGKILL)
                        killed.set()

        (killer := threading.Thread(target=kill_a_busy_worker)).start()
        fits = model.sample_many(DATASETS, executor=client.get_executor(), **options)
        killer.join()
    assert killed.is_set()
    assert_same(fits, expected)


def test_threads_compile_and_fit_at_once():
    def fit(mean):
        code = f"parameters {{ real m; }} model {{ m ~ normal({mean % 4}, 0.01); }}"
        return instan.Model(code=code).sample(seed=1)

    with ThreadPoolExecutor(8) as pool:
        fits = list(pool.map(fit, range(8)))
    assert [fit["m"].mean() for fit in fits] == pytest.approx([0, 1, 2, 3] * 2, abs=0.01)
    assert_same(fits[:4], fits[4:])


def test_processes_fill_one_cache_at_once(tmp_path):
    script = f"import instan; print(instan.Model(code={CODE!r}).bind({DATA}).constrain([1, 2, 0]))"
    environment = os.environ | {"INSTAN_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", script]
    started = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(4)]
    outputs = {process.communicate()[0] for process in started}
    assert outputs == {subprocess.check_output(command, env=environment)}
    assert {path.suffix for path in tmp_path.iterdir()} == {".code"}


def test_fits_of_many_models_hold_memory_flat():
    def fit_many(count):
        for k in range(count):
            code = f"parameters {{ vector[30] m; }} model {{ m ~ normal({k % 3}, 1); }}"
            instan.Model(code=code).sample(seed=k, iter_sampling=200)
        gc.collect()
        return psutil.Process().memory_info().rss

    before = fit_many(30)
    assert fit_many(150) - before < 10e6  # the draws alone are 60 MB
