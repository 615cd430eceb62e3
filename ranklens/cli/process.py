"""Settings of the whole process, which suit a command line and would be rude in a library."""

import os
import signal
import sys
import threading
from types import FrameType

from ranklens.engine.allocator import keep_freed_memory


class Interrupted(BaseException):
    """A signal asked the process to stop. Unwinding removes its temporary files."""


def stop_on_signals() -> None:
    stoppers = [
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
    ]

    def stop(number: int, frame: FrameType | None) -> None:
        for each in stoppers:  # a second signal must not cut the clean-up short
            signal.signal(each, signal.SIG_IGN)
        raise Interrupted(number)

    def on_swallowed(error: "sys.UnraisableHookArgs") -> None:
        # Python drops an exception that arises in a destructor or a fork's hook. Signal again.
        if not isinstance(error.exc_value, Interrupted):
            sys.__unraisablehook__(error)
            return
        number = error.exc_value.args[0]
        signal.signal(number, stop)
        threading.Timer(0.005, os.kill, (os.getpid(), number)).start()

    sys.unraisablehook = on_swallowed
    for number in stoppers:
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)


def load_array_libraries() -> None:
    """Import numpy and pyarrow without the parts that only slow ranklens down."""
    if "pyarrow" in sys.modules:
        return
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the shards already use every core
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")  # huge pages cost Arrow's heap a third more
    keep_freed_memory()
    # pyarrow imports pandas at its first conversion, in 0.2 s, unless it once found none.
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        import numpy
        import pyarrow

        pyarrow.array([0])
        pyarrow.array(numpy.zeros(1))  # loads numpy.ma now, rather than in each forked worker
    finally:
        sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
