"""The processors and memory that this process may use, inside a container too."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from kcore._core import scheduler

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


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


@cache
def _container_processors() -> float:
    return cpu_quota(CGROUP_ROOT, CGROUP_MEMBERSHIP) or math.inf


def usable_processors() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # When OpenMP binds its threads it pins the calling thread too, so that thread's affinity would count too few.
    return int(min(scheduler.bound_processors() or visible, _container_processors()))


@cache
def usable_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, memory_limit(CGROUP_ROOT, CGROUP_MEMBERSHIP) or physical)


def _format_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Raise before allocating too much. The operating system would grant it, and later freeze or kill the process."""
    if n_bytes > usable_memory():
        raise MemoryError(
            f"{what} takes {_format_bytes(n_bytes)}, and this process has {_format_bytes(usable_memory())} "
            f"at most. {way_out}"
        )
