"""Make glibc keep the memory that a chunk frees, for the next chunk.

By default it returns each chunk's arrays to the kernel and faults them in again, and Dask starts
its workers with a setting that makes this worse. The change holds for the whole process, so it is
made by the command line and on a cluster's workers, and never in the library's caller.
"""

import os
import sys
from functools import cache, partial
from typing import Any

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


@cache
def keep_freed_memory() -> None:
    if sys.platform != "linux":
        return
    import ctypes

    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):  # musl has none
        libc.mallopt(_TRIM_THRESHOLD, 96 << 20)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        os.register_at_fork(before=partial(_release_freed_memory, libc))


def _release_freed_memory(libc: Any) -> None:
    """Or each child would copy it."""
    import pyarrow

    libc.malloc_trim(0)
    pyarrow.default_memory_pool().release_unused()
