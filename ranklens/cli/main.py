"""The entry point. Whatever goes wrong, the exit code is never that of a verdict."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from ranklens.cli.beside import beside
from ranklens.cli.process import Interrupted, load_array_libraries, stop_on_signals
from ranklens.errors import ERROR_EXIT, RanklensError

if TYPE_CHECKING:
    from ranklens.cli.invocation import Invocation


def _parse() -> "Invocation | int":
    from ranklens.cli.app import parse

    return parse(sys.argv[1:])


def _load() -> "Callable[[Invocation], int]":
    load_array_libraries()
    from ranklens.cli.running import run

    return run


def _run() -> int:
    """Loading the parser takes over half as long as loading the rest, so both go on at once."""
    will_run = len(sys.argv) > 2 and not {"-h", "--help"} & set(sys.argv)
    parsed = beside(_parse, meanwhile=_load) if will_run and sys.platform == "linux" else _parse()
    if isinstance(parsed, int):
        return parsed
    run = _load()
    gc.freeze()
    gc.enable()
    return run(parsed)


def main() -> NoReturn:
    stop_on_signals()
    gc.disable()  # until the imports are done, which make many objects and no garbage
    atexit.register(gc.freeze)  # nor is a last collection worth its time
    try:
        sys.exit(_run())
    except Interrupted as signal:
        _fail("Stopped by a signal. No partial file was left.", 128 + signal.args[0])
    except RanklensError as error:
        _fail(str(error))
    except (OSError, MemoryError) as error:
        _fail(str(error) or "Out of memory.")
    except Exception as error:
        if os.environ.get("RANKLENS_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        _fail(
            f"Unexpected {type(error).__name__}: {error}. Please report it; RANKLENS_TRACEBACK=1 "
            "shows where it arose."
        )


def _fail(message: str, code: int = ERROR_EXIT) -> NoReturn:
    from ranklens.cli.output import tell

    tell("error", message)
    sys.exit(code)
