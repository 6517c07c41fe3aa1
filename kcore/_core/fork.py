"""Whether a fork may have left GNU OpenMP with a pool of threads that no longer exist.

kcore releases the pool before each fork, but not before a fork that precedes its import. This module must run before
the scheduler, which loads OpenMP itself.
"""

from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def _was_forked_with_openmp() -> bool:
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        return bool(flags & _FORKED_WITHOUT_EXEC) and b"/libgomp" in Path("/proc/self/maps").read_bytes()
    except OSError:  # not Linux
        return False


POOL_MAY_BE_DEAD = _was_forked_with_openmp()
