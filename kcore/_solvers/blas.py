"""Keeps BLAS's threads from competing with the core's."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limit = ExitStack()
_n_users = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """After each call, OpenBLAS's threads spin for a while on the processors that the next product needs.

    The limit belongs to the process, so the last of several Python threads to leave is the one to lift it.
    """
    global _n_users
    with _lock:
        if _n_users == 0:
            _limit.enter_context(threadpool_limits(1, user_api="blas"))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if _n_users == 0:
                _limit.close()
