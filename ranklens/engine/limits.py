"""How many workers this process can afford, which is the default of `--jobs`.

A container sees all of its host's cores, however small its share. Its real limits are in the files
of Linux's control groups, version 1 or 2, and those of any enclosing group hold too.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

JOB_BYTES = 256 << 20  # a worker's memory, with room to spare


def default_jobs(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _groups(root):
        cpu = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if cpu and cpu[0] > 0:
            limits.append(math.ceil(cpu[0] / cpu[1]))
        if memory := _numbers(group, "memory.max") or _numbers(group, "memory.limit_in_bytes"):
            limits.append(memory[0] // JOB_BYTES)
    return max(1, min(limits))


def _groups(root: Path) -> Iterator[Path]:
    """The folders of this process's groups, and those above them, where a container's may be."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for controller in set(controllers.split(",")) & {"", "cpu", "memory"}:
                for group in (own, *own.parents):
                    yield root / "sys/fs/cgroup" / controller / group


def _numbers(group: Path, *files: str) -> list[int]:
    """Empty if a file is absent, or says `max` for no limit."""
    try:
        return [int(word) for name in files for word in (group / name).read_text().split()]
    except (OSError, ValueError):
        return []
