"""However a run ends, it leaves nothing behind and never exits as a verdict would."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ranklens
from ranklens.commands import simulate as simulating
from ranklens.simulation.scenario import Scenario
from tests.support.logs import assert_same_numbers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, /dev/full and forks")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Large enough for worker processes."""
    path = tmp_path_factory.mktemp("large") / "log.parquet"
    simulating.run(str(path), Scenario(impressions=300_000))
    return path


def start(*words, **how):
    return subprocess.Popen(
        [sys.executable, "-m", "ranklens", *map(str, words)],
        **{"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | how,
    )


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return found


def children(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def workers_of(process):
    return wait_for(lambda: len(found := children(process)) > 1 and found)


def test_worker_processes_give_what_threads_do(cli, large):
    printed = cli("estimate", large, "--score", "new", "--jobs", 3, "--format", "json").stdout
    assert_same_numbers(json.loads(printed), ranklens.estimate(large, score="new", jobs=1))
    assert (
        "--zero-based doc_id"
        in cli("estimate", large, "--rank", "doc_id", "--jobs", 3, code=2).stderr
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_a_scan(large, number, tmp_path):
    process = start("diagnose", large, "--estimator", "pooled", "--jobs", 2, "--save", "day.json")
    workers = workers_of(process)
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert not any(Path(f"/proc/{pid}").exists() for pid in workers)
    assert not list(tmp_path.iterdir())


def test_a_killed_worker_is_an_error(large):
    process = start("estimate", large, "--estimator", "pooled", "--jobs", 2)
    os.kill(int(workers_of(process)[0]), signal.SIGKILL)
    assert process.wait() == 2


def test_a_signal_while_writing_keeps_the_old_file(tmp_path):
    (tmp_path / "log.csv").write_text("old")
    process = start("simulate", "log.csv", "--impressions", 10**8, "--force")
    wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
    process.terminate()
    assert process.wait() == 143
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("command", ["simulate", "estimate"])
def test_a_full_disk(command, large, tmp_path):
    words = (
        ["simulate", "log.csv"]
        if command == "simulate"
        else ["estimate", large, "--save", "day.json"]
    )
    process = start(
        *words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    )
    assert process.wait() == 2
    assert b"cannot be written" in process.stderr.read()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", [["--help"], ["simulate", "log.csv", "--impressions", "5"]])
def test_a_closed_pipe_or_a_full_stdout(words):
    reading, writing = os.pipe()
    os.close(reading)
    with open("/dev/full", "w") as full:
        for stdout in (writing, full):
            assert start(*words, stdout=stdout).wait() not in (0, 1)
    os.close(writing)
