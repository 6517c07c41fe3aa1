"""For tests that must run on several threads."""

from contextlib import contextmanager

import pytest

import kcore as kc
from tests.support import scheduler


@contextmanager
def on_threads(count):
    """Give even small jobs this many threads, and check that one of those that ended inside the block took several."""
    if not scheduler.has_openmp:
        pytest.skip("built without OpenMP")
    scheduler.take_largest_team()
    usual = scheduler.swap_nanoseconds_worth_a_thread(1)
    try:
        with kc.threads(count):
            yield
    finally:
        scheduler.swap_nanoseconds_worth_a_thread(usual)
    assert min(2, count) <= scheduler.take_largest_team() <= count
