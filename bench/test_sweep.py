"""Every compiled kernel over shapes and dtypes, in search of cliffs. With -s, each case is printed."""

from functools import partial

import numpy as np
import pytest

from bench.harness.agreement import assert_agree
from bench.harness.targets import NO_TARGET, at_least
from bench.inputs import normal_pair, text_like
from bench.peers.everyday import contests

# Rows of X, rows of Y (None for k(X)), features.
SHAPES = [
    *[(20, 5, 16), (100, 100, 7), (1, 2000, 16)],  # small
    *[(1, 100_000, 3), (1, 30_000, 33), (1, 2000, 1000), (50_000, 1, 17), (5, 10_000, 16)],  # queries
    *[(1000, 1000, 1), (1001, 999, 3), (700, 700, 17)],  # widths off the vector size
    *[(1024, None, 8), (500, None, 100)],  # mirrored writes, and a stride that is a power of two
    *[(300, 300, 127), (100, 100, 2049)],  # wide
]
# Where BLAS is the peer's inner loop, it is at its best on these.
MATMUL_SHAPES = [(2000, 2000, 500), (2000, None, 784), (10, 10, 100_000)]
BY_MATMUL = {"linear_kernel", "polynomial_kernel", "sigmoid_kernel", "cosine_similarity", "rbf_kernel"}


def cases(name):
    for n, m, d in SHAPES + MATMUL_SHAPES * (name in BY_MATMUL):
        contest = contests(d)[name]
        for dtype in ("float64", "float32"):
            X, Y = map(contest.domain, normal_pair(d, dtype, rows=(n, m or 0)))
            label = f"{n:,} x {m:,} x {d:,}, {dtype}" if m else f"k(X), {n:,} x {d:,}, {dtype}"
            yield label, partial(contest.ours, X, Y if m else None), partial(contest.theirs, X, Y if m else None)


def check(ours, theirs):
    # Loose, since the peers' float32 sums and expansions are; the test suite holds kcore to its own promise.
    assert_agree(ours.astype(np.float64), theirs.astype(np.float64), tolerance=1e-3)


@pytest.mark.parametrize("name", contests(1))
def test_sweep(bench, name):
    library = contests(1)[name].library
    bench.sweep(name, library, cases(name), NO_TARGET if library == "NumPy" else at_least(0.9, aim=1), check=check)


@pytest.mark.parametrize("name", ["linear_kernel", "cosine_similarity", "rbf_kernel"])
def test_sweep_of_sparse_input(bench, name):
    contest, X, Y = contests(1)[name], text_like(0), text_like(1)
    shapes = [(20, 20), (1, 5000), (5000, 1), (20, 5000), (500, 500), (2000, 2000)]
    inputs = {f"{n:,} x {m:,}": (X[:n], Y[:m]) for n, m in shapes}
    inputs |= {f"{n} dense x 5,000": (X[:n].toarray(), Y) for n in (1, 100)}
    runs = ((label, partial(contest.ours, *pair), partial(contest.theirs, *pair)) for label, pair in inputs.items())
    bench.sweep(f"{name}, sparse text-like input", contest.library, runs, at_least(0.9, aim=1), check=check)
