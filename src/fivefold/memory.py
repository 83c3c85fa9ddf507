"""The memory limit of this process. Free memory is not used, so that results are reproducible."""

import os
import sys
from contextlib import suppress
from pathlib import Path

LIBRARY_OVERHEAD_BYTES = 6e8  # in use before any table is read
_DEFAULT_LIMIT_BYTES = 2**33  # assumed where the system reports no limit


def memory_limit() -> int:
    """The smallest of the machine's memory, the container's limit and `ulimit`, in bytes."""
    if sys.platform == "win32":
        return _DEFAULT_LIMIT_BYTES
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits()]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (soft := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(soft // 2)  # these also count what allocators reserve and never touch
    return min(limits)


def _cgroup_limits() -> list[int]:
    root, files, limits = Path("/sys/fs/cgroup"), [], []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            for group in (own, *own.parents):
                files += [root / group / "memory.max"]
                files += [root / "memory" / group / "memory.limit_in_bytes"]
    for file in files:
        with suppress(OSError, ValueError):  # the file is absent, or says "max"
            limits.append(int(file.read_text()))
    return limits
