"""The entry point. Whatever goes wrong, the exit code is never that of a verdict."""

import atexit
import gc
import os
import sys
from typing import NoReturn

from ranklens.cli.process import Finished, Interrupted, stop_on_signals
from ranklens.errors import RanklensError

ERROR = 2


def main() -> NoReturn:
    stop_on_signals()
    gc.disable()  # until the imports are done, which make many objects and no garbage
    atexit.register(gc.freeze)  # nor is a last collection worth its time
    try:
        from ranklens.cli.app import build_app

        completing = "_RANKLENS_COMPLETE" in os.environ
        build_app(None if completing else sys.argv[1:])(prog_name="ranklens")
    except SystemExit as stop:
        # typer exits 1 on a broken pipe or an abort, which would read as "worse".
        sys.exit(ERROR if stop.code == 1 and not isinstance(stop, Finished) else stop.code)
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
    sys.exit(0)


def _fail(message: str, code: int = ERROR) -> NoReturn:
    from ranklens.cli.output import tell

    tell("error", message)
    sys.exit(code)
