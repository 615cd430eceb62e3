"""Results to stdout; progress, warnings and errors to stderr."""

import io
import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ranklens.errors import RanklensError, redact
from ranklens.options import Delivery
from ranklens.render.blocks import printable

_ACTIONS_COMMAND = re.compile(r"^[^\S\n]*(?=::)", re.MULTILINE)
_PATIENCE = 0.7  # seconds of work before a progress bar is worth showing


def _inert(text: str, format: str = "table") -> str:
    """GitHub Actions runs a line that starts with `::`, or holds `##[`, as a command."""
    if format == "json":  # no line of it starts with a colon
        return text.replace("##[", "##\\u005b")
    mark = "'" if format == "csv" else "\\"
    return _ACTIONS_COMMAND.sub(lambda match: match[0] + mark, text).replace("##[", "##\\[")


def tell(kind: str, message: str) -> None:
    label = f"{kind}:"
    if sys.stderr and sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        label = f"\x1b[1;{31 if kind == 'error' else 33}m{label}\x1b[0m"
    with suppress(OSError, AttributeError):
        sys.stderr.write(_inert(f"{label} {printable(redact(message))}\n"))
        sys.stderr.flush()


def _text(result: Any, format: str, brief: bool) -> str:
    # Imported by format, as rich alone takes longer to load than a small log takes to read.
    if format == "json":
        text = io.StringIO()  # `dumps` would hold each token as a string, at ten times the size
        json.dump(result.to_dict(), text, indent=2, allow_nan=False)
        return text.getvalue() + "\n"
    if format == "csv":
        from ranklens.storage.csv_text import csv_text

        return csv_text(result.rows())
    from ranklens.render.pages import page

    if format == "markdown":
        from ranklens.render.markdown import markdown_text

        return markdown_text(page(result, with_warnings=True), folded=brief)
    from rich.console import Console

    from ranklens.render.opening import opening
    from ranklens.render.terminal import brief_text, terminal_text

    screen = Console(force_terminal=sys.stdout.isatty())
    if brief:
        return brief_text(opening(result), screen, len(result.verdicts))
    laid_out = page(result)
    return terminal_text(laid_out.opening + laid_out.details, screen)


def deliver(result: Any, delivery: Delivery) -> None:
    if sys.stdout is None:
        raise RanklensError("Standard output is closed.")
    brief = getattr(result, "command", "") == "compare" and not delivery.verbose
    text = _inert(_text(result, delivery.format, brief), delivery.format)
    try:
        data = memoryview(text.encode(errors="backslashreplace"))
        while data:  # a write to a pipe that closes midway reports only a short count
            data = data[sys.stdout.buffer.write(data) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would flush again on its way out, and exit with another code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise RanklensError(f"The output could not be written: {error.strerror}.") from None
    if not delivery.quiet:
        _tell_the_rest(result, delivery, brief and delivery.format == "table")


def _tell_the_rest(result: Any, delivery: Delivery, brief: bool) -> None:
    """stderr names every warning, except those that stdout has just shown to the same reader."""
    warnings, same_reader = getattr(result, "warnings", []), False
    with suppress(OSError, AttributeError):
        same_reader = os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    if delivery.format == "table" and same_reader:
        warnings = [] if getattr(result, "findings", None) else warnings[1:]
    if delivery.config and delivery.format == "csv":
        tell("note", f"Options from {delivery.config}.")
    if not brief:
        for warning in warnings:
            tell("warning", f"{warning.message} [{warning.code}]")
    elif warnings:
        codes = " ".join(dict.fromkeys(f"[{warning.code}]" for warning in warnings))
        tell("warning", f"{codes}; see --verbose.")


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
