"""Settings of the whole process, which suit a command line and would be rude in a library."""

import os
import signal
import sys
import threading
from functools import partial
from types import FrameType
from typing import Any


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
    if sys.platform == "linux":
        _keep_freed_memory()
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


def _keep_freed_memory() -> None:
    """By default glibc returns each chunk's arrays to the kernel, and faults them in again."""
    import ctypes

    trim_threshold, mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.mallopt(trim_threshold, 96 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)
        os.register_at_fork(before=partial(_release_freed_memory, libc))


def _release_freed_memory(libc: Any) -> None:
    """Or each child would copy it."""
    import pyarrow

    libc.malloc_trim(0)
    pyarrow.default_memory_pool().release_unused()


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
