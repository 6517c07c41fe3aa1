"""A failed allocation is a MemoryError, leaks nothing, and spoils no later call."""

import gc
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kcore._run.products import STRATEGIES, OnSupport
from tests.support.allocator import distinct_allocations, run_with_failure
from tests.support.csr import by
from tests.support.sinks import NEAR, SINKS, K


def arrays_held():
    """The sizes of the arrays that were made while tracing, and are still there."""
    gc.collect()
    traces = tracemalloc.take_snapshot().traces
    return [trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain]


@pytest.fixture
def tracing():
    gc.freeze()  # so that collecting doesn't go through earlier tests' objects
    tracemalloc.start()
    yield
    tracemalloc.stop()


@pytest.mark.parametrize("sink", SINKS)
def test_each_allocation_fails_in_turn(sink, request):
    # Enough rows for several tiles, so that panels are packed ahead. The last two sinks allocate for each row.
    X = np.random.default_rng(0).random((3 if sink in ("subsequence", "forward-backward") else 100, 3))
    expected = SINKS[sink](X)
    allocations = distinct_allocations(lambda: SINKS[sink](X))
    assert len(allocations) >= 4

    request.getfixturevalue("tracing")
    for index in allocations:
        with pytest.raises(MemoryError):
            run_with_failure(lambda: SINKS[sink](X), index)
    assert arrays_held() == []
    result = SINKS[sink](X)
    assert result.nbytes in arrays_held()  # a leak would have shown
    assert_array_equal(result, expected)


@pytest.mark.parametrize(("k", "route"), [(K, None), (NEAR, "TreeSearch")], ids=["every pair", "tree"])
@pytest.mark.parametrize("is_first_product", [True, False])
def test_an_operator_outlives_a_failure(k, route, is_first_product):
    X = np.random.default_rng(0).random((100, 3))

    def product(operator):
        searches = route and operator._forward.strategies[STRATEGIES.index(OnSupport)]._searches
        return by(route, operator.matvec, X[:, 0]) if route and not searches else operator @ X[:, 0]

    def new_operator():
        operator = k.operator(X)
        if not is_first_product:
            product(operator)
        return operator

    expected = product(new_operator())
    for index in range(run_with_failure(partial(product, new_operator()), None)):
        operator = new_operator()
        with pytest.raises(MemoryError):
            run_with_failure(partial(product, operator), index)
        assert_array_equal(product(operator), expected)
