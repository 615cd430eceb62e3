"""Tasks in forked processes, which unlike threads do not queue for Python's lock.

A child inherits the task and its items, so only an item's number and its answer cross the pipe.
The command line uses this; the library does not, as forking another program's process is unsafe.
"""

import signal
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ranklens.engine.workers import Answer, Item, Threads, listening
from ranklens.errors import RanklensError

WORTH_FORKING = 2_000_000  # rows
_PULSE_SECONDS = 0.1  # between reports of progress, each of which wakes the parent


class Forks(Threads):
    """For a process of our own on Linux that has opened no network client."""

    def map(
        self, task: Callable[[Item], Answer], items: Sequence[Item], doing: str = "", rows: int = 0
    ) -> list[Answer]:
        count = min(self.jobs, len(items))
        if count < 2 or rows < WORTH_FORKING:
            return super().map(task, items, doing, rows)
        import multiprocessing

        context = multiprocessing.get_context("fork")
        lines, children = [], []
        try:
            with _signals_deferred():
                for _ in range(count):
                    ours, theirs = context.Pipe()
                    lines.append(ours)
                    child = context.Process(target=_serve, args=(task, items, theirs, lines))
                    child.start()
                    children.append(child)
                    theirs.close()
            return self._gather(lines, len(items), doing, rows)
        except (EOFError, ConnectionError):
            raise RanklensError("A worker process died. If memory ran out, lower --jobs.") from None
        finally:
            for child in children:
                child.kill()
            for child in children:
                child.join()
            for line in lines:
                line.close()

    def _gather(self, lines: list[Any], count: int, doing: str, rows: int) -> list[Any]:
        from multiprocessing.connection import wait

        waiting = iter(range(count))
        busy: dict[Any, int] = {}
        finished: dict[int, tuple[str, Any]] = {}
        answers: list[Any] = []
        done = 0
        while len(answers) < count:
            for line in lines:
                if line not in busy and (number := next(waiting, None)) is not None:
                    busy[line] = number
                    line.send(number)
            ready: Any = wait(list(busy))[0]
            kind, value = ready.recv()
            if kind != "pulse":
                finished[busy.pop(ready)] = kind, value
            elif self._progress:
                done += value
                self._progress(doing, min(done / rows, 1))
            while len(answers) in finished:
                kind, value = finished.pop(len(answers))
                if kind == "error":
                    raise value
                answers.append(value)
        return answers


def _stop_signals() -> tuple[int, ...]:
    return signal.SIGINT, signal.SIGTERM, signal.SIGHUP  # only Unix has the last


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """A signal in the middle of a fork would leave a child that nobody knows to stop."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda got, _: received.append(got))
        for number in _stop_signals()
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)


def _serve(task: Callable[[Any], Any], items: Sequence[Any], line: Any, parents: list[Any]) -> None:
    """Run the items whose numbers come down the line, until the parent is gone."""
    for number in _stop_signals():
        signal.signal(number, signal.SIG_IGN)  # the parent stops its children, then cleans up
    for end in parents:
        end.close()
    unreported, due = 0, 0.0

    def report(rows: int) -> None:
        nonlocal unreported, due
        unreported += rows
        if (now := time.monotonic()) >= due:
            line.send(("pulse", unreported))
            unreported, due = 0, now + _PULSE_SECONDS

    with suppress(EOFError, ConnectionError), listening(report):
        while True:
            item = items[line.recv()]
            try:
                line.send(("answer", task(item)))
            except Exception as error:
                error.add_note(traceback.format_exc())
                line.send(("error", error))
