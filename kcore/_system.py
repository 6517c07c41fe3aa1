"""All that differs between operating systems: forks, processors, memory, pages and long double.

src_c/system.h has the rest.
"""

import ctypes
import math
import mmap
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np

#: Whether NumPy's longdouble is wider than float64. It isn't on Windows, nor on Apple's Arm processors.
HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 52
CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def lacks_long_double(cause: str, way_out: str = "Scale the data, or use less extreme parameters.") -> ValueError:
    return ValueError(f"{cause}, and NumPy has no wider type on this platform. {way_out}")


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _groups(root: Path, membership: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, each of which can limit it."""
    yield from (root, root / controller)
    for line in _text(membership).split("\n"):  # a name may hold any other character
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers == "" or controller in controllers.split(","):
            path = PurePosixPath(group.lstrip("/"))
            for ancestor in (path, *path.parents):
                yield root / (controller if controllers else "") / ancestor


def cpu_quota(root: Path, membership: Path) -> int | None:
    """The control groups' CPU quota as a number of processors, rounded up. None if there is no quota."""
    quotas = []
    for group in _groups(root, membership, "cpu"):
        version_1 = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        match _words(group / "cpu.max") or version_1:
            case [quota, period] if quota.isdigit():
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def memory_limit(root: Path, membership: Path) -> int | None:
    """The bytes that the control groups allow."""
    limits = [
        int(word)
        for group in _groups(root, membership, "memory")
        for word in _words(group / "memory.max") + _words(group / "memory.limit_in_bytes")
        if word.isdigit()
    ]
    # Version 1 writes "no limit" as a number just under 2**63.
    return min((limit for limit in limits if limit < 2**62), default=None)


def visible_processors() -> int:
    """On Windows, OpenMP's own limit follows the affinity."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


if sys.platform == "win32":

    def physical_memory() -> int:
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]

    def release_pages(mapping: mmap.mmap, origin: int, start: int, stop: int) -> None:
        """Take some of a file's pages out of the process's resident memory. The mapping is at the address `origin`."""
        ctypes.windll.kernel32.VirtualUnlock(ctypes.c_void_p(origin + start), ctypes.c_size_t(stop - start))

    def at_fork(**handlers: Callable[[], object]) -> None:
        """Windows has no forks."""

else:

    def physical_memory() -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def release_pages(mapping: mmap.mmap, origin: int, start: int, stop: int) -> None:
        start -= start % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, start, stop - start)

    at_fork = os.register_at_fork


def _was_forked_with_openmp() -> bool:
    fields = _text(Path("/proc/self/stat")).rpartition(")")[2].split()
    was_forked = bool(fields and int(fields[6]) & _FORKED_WITHOUT_EXEC)
    return was_forked and bool(re.search("/lib[gi]?omp", _text(Path("/proc/self/maps"))))


#: Whether a fork may have left OpenMP with a pool of threads that no longer exist. The scheduler looks after each fork,
#: but not one that precedes its import.
POOL_MAY_BE_DEAD = _was_forked_with_openmp()
