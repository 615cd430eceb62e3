"""Results to stdout; progress, warnings and errors to stderr."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ranklens.errors import RanklensError, redact
from ranklens.options import Delivery
from ranklens.render.blocks import printable

if TYPE_CHECKING:
    from ranklens.render.pages import AnyResult

_PATIENCE = 0.7  # seconds of work before a progress bar is worth showing


def tell(kind: str, message: str) -> None:
    label = f"{kind}:"
    if sys.stderr and sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        label = f"\x1b[1;{31 if kind == 'error' else 33}m{label}\x1b[0m"
    with suppress(OSError, AttributeError):
        sys.stderr.write(f"{label} {printable(redact(message))}\n")
        sys.stderr.flush()


def _text(result: "AnyResult", format: str) -> str:
    # Imported by format, as rich alone takes longer to load than a small log takes to read.
    if format == "json":
        return json.dumps(result.to_dict(), indent=2, allow_nan=False) + "\n"
    if format == "csv":
        from ranklens.storage.csv_text import csv_text

        return csv_text(result.rows())
    from ranklens.render.pages import page

    if format == "markdown":
        from ranklens.render.markdown import markdown_text

        return markdown_text(page(result, with_warnings=True))
    from rich.console import Console

    from ranklens.render.terminal import terminal_text

    return terminal_text(page(result), Console(force_terminal=sys.stdout.isatty()))


def deliver(result: "AnyResult", delivery: Delivery) -> None:
    if sys.stdout is None:
        raise RanklensError("Standard output is closed.")
    try:
        data = memoryview(_text(result, delivery.format).encode(errors="backslashreplace"))
        while data:  # a write to a pipe that closes midway reports only a short count
            data = data[sys.stdout.buffer.write(data) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would flush again on its way out, and exit with another code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise RanklensError(f"The output could not be written: {error.strerror}.") from None
    if delivery.config and delivery.format == "csv" and not delivery.quiet:
        tell("note", f"Options from {delivery.config}.")
    on_screen = (
        getattr(result, "findings", None) and delivery.format == "table" and sys.stdout.isatty()
    )
    for warning in () if delivery.quiet or on_screen else getattr(result, "warnings", ()):
        tell("warning", f"{warning.message} [{warning.code}]")


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[str, float], None] | None]:
    if quiet or not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar: Any = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, due, lock = bar.add_task("", total=1), time.monotonic() + _PATIENCE, threading.Lock()

    def report(doing: str, share: float) -> None:
        with lock:
            bar.update(task, description=doing, completed=share * 0.999)
            if time.monotonic() > due and not bar.live.is_started:
                bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
