"""The processors and memory that this process may use, inside a container too."""

import math
from functools import cache

from kcore import _system
from kcore._core import scheduler


@cache
def _container_processors() -> float:
    return _system.cpu_quota(_system.CGROUP_ROOT, _system.CGROUP_MEMBERSHIP) or math.inf


def usable_processors() -> int:
    # When OpenMP binds its threads it pins the calling thread too, so that thread's affinity would count too few.
    return int(min(scheduler.bound_processors() or _system.visible_processors(), _container_processors()))


@cache
def usable_memory() -> int:
    physical = _system.physical_memory()
    return min(physical, _system.memory_limit(_system.CGROUP_ROOT, _system.CGROUP_MEMBERSHIP) or physical)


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
