"""Where tasks run: threads here, or a Dask cluster."""

import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from ranklens.errors import RanklensError, import_extra

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Progress = Callable[[str, float], None]
"""Told what is being done, and the share of it that is."""

_thread = threading.local()


def pulse(rows: int) -> None:
    """Called by a long task between chunks: it reports progress, and stops a cancelled task."""
    if report := getattr(_thread, "report", None):
        report(rows)


class Workers(Protocol):
    jobs: int

    def map(
        self, task: Callable[[Item], Answer], items: Sequence[Item], doing: str = "", rows: int = 0
    ) -> list[Answer]:
        """The answers in order. The first error in that order is raised and stops the rest."""


class Threads:
    def __init__(self, jobs: int | None, progress: Progress | None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.jobs = jobs or cores or 1
        self._progress = progress

    def map(
        self, task: Callable[[Item], Answer], items: Sequence[Item], doing: str = "", rows: int = 0
    ) -> list[Answer]:
        stop, done = threading.Event(), 0

        def report(count: int) -> None:
            nonlocal done
            if stop.is_set():
                raise CancelledError
            done += count
            if self._progress and rows:
                self._progress(doing, min(done / rows, 1))

        def run(item: Item) -> Answer:
            _thread.report = report
            try:
                return task(item)
            finally:
                _thread.report = None

        if len(items) == 1:
            return [run(items[0])]
        pool = ThreadPoolExecutor(self.jobs)
        try:
            return list(pool.map(run, items))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _call(task: Callable[[Item], Answer], item: bytes) -> Answer:
    return task(pickle.loads(item))


class Cluster:
    def __init__(self, client: Any, progress: Progress | None) -> None:
        self.jobs = max(1, sum(client.nthreads().values()))
        self._client = client
        self._progress = progress

    def map(
        self, task: Callable[[Item], Answer], items: Sequence[Item], doing: str = "", rows: int = 0
    ) -> list[Answer]:
        # The task holds the runs, so it is sent once. As a result, unlike scattered data, it can
        # be made again if its worker dies.
        shared = self._client.submit(pickle.loads, pickle.dumps(task), pure=False)
        futures = deque(
            self._client.submit(_call, shared, pickle.dumps(i), pure=False) for i in items
        )
        answers = []
        try:
            while futures:
                answers.append(futures[0].result())
                futures.popleft()
                if self._progress and rows:
                    self._progress(doing, len(answers) / len(items))
        finally:
            self._client.cancel(list(futures))
        return answers


@contextmanager
def workers_for(
    jobs: int | None, scheduler: str | None, progress: Progress | None
) -> Iterator[Workers]:
    if not scheduler:
        yield Threads(jobs, progress)
        return
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RanklensError(f"--scheduler {scheduler} cannot be reached: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=120)
            yield Cluster(client, progress)
        except (distributed.KilledWorker, CancelledError, TimeoutError, ImportError) as error:
            raise RanklensError(
                f"The cluster at {scheduler} did not finish the work: {error}. It needs running "
                "workers with this version of ranklens."
            ) from None
