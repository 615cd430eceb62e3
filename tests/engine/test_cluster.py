"""A real Dask cluster of worker processes on loopback."""

import os
import platform
import random
import resource
import signal
import threading
import time

import pytest
from distributed import Client, LocalCluster

import ranklens
from ranklens import RanklensError
from tests.support.logs import assert_same_numbers, rough_log, run_rows, save, table

OPTIONS = {
    "score": "new",
    "run": table(run_rows(1)),
    "eta": 1,
    "by": "device",
    "estimator": ["ips", "pooled"],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dask"))
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=folder,
    ) as cluster:
        yield cluster


@pytest.fixture
def scattered(tmp_path, shrink):
    rows = rough_log(1, impressions=600)
    rows += random.Random(0).sample(rows, 40)
    rows.append(rows.pop(100))
    shrink(100)
    return [
        save(rows[first : first + 700], tmp_path / f"{first}.parquet", row_group_size=150)
        for first in range(0, len(rows), 700)
    ]


def test_a_cluster_gives_the_local_result(cluster, scattered):
    remote = ranklens.diagnose(scattered, scheduler=cluster.scheduler_address, movers=1, **OPTIONS)
    assert_same_numbers(
        remote,
        ranklens.diagnose(scattered, movers=1, **OPTIONS),
        ("estimates", "comparisons", "movers"),
    )
    assert remote.counts["duplicate_rows"] == 40


def test_a_worker_s_error_reaches_the_user(cluster, scattered, cli):
    with pytest.raises(RanklensError, match="not a whole number"):
        ranklens.estimate(scattered, rank="new", scheduler=cluster.scheduler_address)
    assert (
        "not a whole number"
        in cli(
            "estimate",
            *scattered,
            "--rank",
            "new",
            "--scheduler",
            cluster.scheduler_address,
            code=2,
        ).stderr
    )


def test_a_worker_killed_mid_run(cluster, scattered):
    with Client(cluster, set_as_default=False) as client:
        address, pid = next(iter(client.run(os.getpid).items()))

        def kill_when_busy():
            deadline = time.monotonic() + 60
            while (
                len(cluster.scheduler.workers[address].processing) < 2
                and time.monotonic() < deadline
            ):
                time.sleep(0.001)
            os.kill(pid, signal.SIGKILL)

        killer = threading.Thread(target=kill_when_busy)
        killer.start()
        remote = ranklens.estimate(scattered, scheduler=cluster.scheduler_address, **OPTIONS)
        assert not killer.is_alive()
    assert_same_numbers(remote, ranklens.estimate(scattered, **OPTIONS))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc's allocator")
def test_workers_keep_the_memory_that_a_chunk_frees(cluster, scattered):
    def page_faults():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(40):
            bytearray(2 << 20)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    ranklens.estimate(scattered, scheduler=cluster.scheduler_address)
    with Client(cluster, set_as_default=False) as client:
        assert min(client.run(page_faults).values()) < 2000  # a tenth of the pages touched
