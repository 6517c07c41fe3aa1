"""Holds OpenBLAS to one thread, where its threads would compete with the core's, change the last bits, or crash.

Version 0.3.30's threaded Cholesky crashes the process at 16,000 rows on AVX-512 processors.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from kcore._system import at_fork
from kcore._threads import get_num_threads, threads

#: Floating-point operations: the fewest for which BLAS starts threads, and for which those are worth having.
_THREADED_WORK, _WORK_FOR_THREADS = 5e5, 6e7
_WORK_PER_NANOSECOND = 40
_MAX_CALLERS = 48  # OpenBLAS may have buffers for only 50 calls at once
_LONG = 2e7  # nanoseconds, beside which the two pools' waiting for each other doesn't count


@cache
def _openblas() -> ThreadpoolController:
    """Finding the libraries takes milliseconds. NumPy's and SciPy's are loaded by the time of the first call."""
    return ThreadpoolController().select(internal_api="openblas").select(threading_layer="pthreads")


class _ProcessLimit:
    """The limit on OpenBLAS's own threads belongs to the process, so the last Python thread to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.n_users = threading.Lock(), 0
        self.limiter: Any = None

    def lift(self) -> None:
        limiter, self.limiter = self.limiter, None
        if limiter is not None:
            with limiter:  # leaving the block restores the old limits
                pass


_limit = _ProcessLimit()


def _start_afresh() -> None:
    """A forked child has neither the threads that held the limit, nor one that may have held its lock."""
    global _limit
    inherited, _limit = _limit, _ProcessLimit()
    inherited.lift()


at_fork(after_in_child=_start_afresh)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit OpenBLAS to one thread.

    After each call, its threads would spin for a while on the processors that the next product needs. A build on OpenMP
    is left alone: it shares the core's threads, and its limit would be the core's too.
    """
    limit = _limit
    with limit.lock:
        if limit.n_users == 0:
            libraries = _openblas()
            limit.limiter = libraries.limit(limits=1)
            # From version 3.8, threadpoolctl ignores other threads until this one has left a `with` block.
            with libraries.limit(limits=None):
                pass
        limit.n_users += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.n_users -= 1
            if limit.n_users == 0:
                limit.lift()


def one_pool(work: float, core_nanoseconds: float) -> AbstractContextManager[Any]:
    """For a job that has BLAS do this much work, and the core too. Only the one that gains more from threads gets any.

    The threads of one spin for milliseconds after a call, and those of the other would wait for the processors.
    """
    blas_nanoseconds = work / _WORK_PER_NANOSECOND
    if work < _THREADED_WORK or min(blas_nanoseconds, core_nanoseconds) > _LONG:
        return nullcontext()
    return serial_blas() if work < _WORK_FOR_THREADS or blas_nanoseconds < 2 * core_nanoseconds else threads(1)


def threads_beside_blas() -> int:
    """How many of the core's threads may call BLAS at once, inside `serial_blas`. Any other BLAS uses its own."""
    return min(get_num_threads(), _MAX_CALLERS) if _openblas().lib_controllers else 1
