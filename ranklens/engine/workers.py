"""What runs tasks, and the threads that do by default.

The engine asks only for `map`. Threads, forked processes and a Dask cluster each provide it, so the
same tasks give the same answers on all three.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

from ranklens.engine.limits import default_jobs

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Progress = Callable[[str, float], None]
"""Told what is being done, and the share of it that is."""

_thread = threading.local()


def pulse(rows: int) -> None:
    """Called by a long task between chunks: it reports progress, and stops a cancelled task."""
    if report := getattr(_thread, "report", None):
        report(rows)


@contextmanager
def listening(report: Callable[[int], None]) -> Iterator[None]:
    """Hand this thread's pulses to `report`."""
    _thread.report = report
    try:
        yield
    finally:
        _thread.report = None


def dealt(items: list[Item], most: int) -> list[list[Item]]:
    """The items shared out among at most this many tasks."""
    return [items[first::most] for first in range(min(len(items), most))]


class Workers(Protocol):
    jobs: int

    def map(
        self, task: Callable[[Item], Answer], items: Sequence[Item], doing: str = "", rows: int = 0
    ) -> list[Answer]:
        """The answers in order. The first error in that order is raised and stops the rest."""


class Threads:
    def __init__(self, jobs: int | None, progress: Progress | None) -> None:
        self.jobs = jobs or default_jobs()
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
            with listening(report):
                return task(item)

        if len(items) == 1:
            return [run(items[0])]
        pool = ThreadPoolExecutor(self.jobs)
        try:
            return list(pool.map(run, items))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
