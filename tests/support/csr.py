"""What every sparse result promises."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
from scipy import sparse

from kcore._run import search
from tests.support.accuracy import TOLERANCE

#: Left alone, small inputs are always scanned.
ROUTES = {
    "search": {"PATIENCE": np.inf},
    "scan": {"PATIENCE": 0.0},
    "scan twice": {"PATIENCE": 0.0, "SCAN_MEMORY": 3},
}


@contextmanager
def route(name):
    with mock.patch.multiple(search, **ROUTES[name]):
        yield


def by(route, call, *arguments, **options):
    """Make a call that must find its entries by this route, even on input too small for that to pay."""
    sink, made = getattr(search, route), []

    def make(*parts):
        made.append(route)
        return sink(*parts)

    with mock.patch.multiple(search, PATIENCE=np.inf, **{route: make}):
        result = call(*arguments, **options)
    assert made, f"{route} was not used"
    return result


def with_route(k, X, **options):
    """`k.sparse(X)`, and the route that it chose by itself: "TreeSearch", "Merge" or "Scan"."""
    chosen = []

    def choose(*arguments, original=search.choose_sink):
        chosen.append(original(*arguments))
        return chosen[-1]

    with mock.patch.object(search, "choose_sink", choose):
        K = k.sparse(X, **options)
    (name,) = {type(sink).__name__ for sink in chosen}
    return K, name


def assert_canonical(K, index_type=np.int32):
    assert type(K) is sparse.csr_array
    assert K.indices.dtype == K.indptr.dtype == index_type
    assert len(K.data) == len(K.indices) == K.indptr[-1]
    assert np.all(K.data != 0)
    # SciPy's own flag is set by kcore, so the order is checked directly.
    rows = np.repeat(np.arange(K.shape[0]), np.diff(K.indptr))
    assert np.all(np.diff(rows * K.shape[1] + K.indices) > 0)
    assert np.all((K.indices >= 0) & (K.indices < K.shape[1]))


def assert_keeps(K, dense, threshold=0, allowed=None):
    """K holds the entries of `dense` above the threshold. Those within rounding of it may go either way."""
    assert_canonical(K)
    assert (K.shape, K.dtype) == (dense.shape, dense.dtype)
    if allowed is None:
        allowed = TOLERANCE[dense.dtype.type] * np.maximum(1, abs(dense))
    stored = K.toarray()
    assert np.all(abs(K.data) > threshold)
    assert np.all(np.where(stored != 0, abs(stored - dense) <= allowed, abs(dense) <= threshold + allowed))


def assert_identical(K, other):
    for name in ("indptr", "indices", "data"):
        assert np.array_equal(getattr(K, name), getattr(other, name)), name
