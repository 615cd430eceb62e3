"""Tasks on a Dask cluster, for `--scheduler`.

Workers read the log themselves and share spills through `--temp-dir`, so only tasks and their small
answers pass through the scheduler.
"""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from ranklens.engine.allocator import keep_freed_memory
from ranklens.engine.workers import Answer, Item, Progress
from ranklens.errors import RanklensError, import_extra


def _call(task: Callable[[Item], Answer], item: bytes) -> Answer:
    keep_freed_memory()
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
def cluster_at(scheduler: str, progress: Progress | None) -> Iterator[Cluster]:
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
