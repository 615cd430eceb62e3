"""The entry point. Whatever goes wrong, the exit code is never that of a verdict."""

import atexit
import gc
import os
import sys
from typing import NoReturn

from ranklens.cli.process import Interrupted, load_array_libraries, stop_on_signals
from ranklens.errors import ERROR_EXIT, RanklensError


def _run() -> int:
    """Each step imports what it needs, so that help and usage errors do not wait for pyarrow."""
    from ranklens.cli.app import parse

    parsed = parse(sys.argv[1:])
    if isinstance(parsed, int):
        return parsed
    load_array_libraries()
    from ranklens.cli.running import run

    gc.freeze()
    gc.enable()
    return run(*parsed)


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
