"""Holds OpenBLAS to one thread, where its threads would compete with the core's or crash."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

#: OpenBLAS 0.3.30's threaded Cholesky crashes the process at 16,000 rows on AVX-512 processors.
THREADED_CHOLESKY_ROWS = 12_000


def _openblas(threading_layer: str) -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas").select(threading_layer=threading_layer)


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


os.register_at_fork(after_in_child=_start_afresh)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit OpenBLAS to one thread.

    After each call, its threads would spin for a while on the processors that the next product needs. A build on OpenMP
    is left alone: it shares the core's threads, and its limit would be the core's too.
    """
    limit = _limit
    with limit.lock:
        if limit.n_users == 0:
            libraries = _openblas("pthreads")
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


@contextmanager
def safe_for_cholesky(n_rows: int) -> Iterator[None]:
    if n_rows <= THREADED_CHOLESKY_ROWS:
        yield
        return
    with serial_blas(), _openblas("openmp").limit(limits=1):
        yield
