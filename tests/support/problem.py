"""Inputs for a case, with exact answers that are computed once for all instruction sets."""

from functools import cache

import numpy as np

from tests.support.accuracy import exact, with_noise
from tests.support.case import take


class Problem:
    """X is the even rows of Z and Y the odd ones. Answers are kept for `checked` rows of each."""

    def __init__(self, case, Z, n, d, dtype, checked):
        self.case, self.Z, self.n, self.d = case, Z, n, d
        self.rows = np.linspace(0, n - 1, min(n, checked)).round().astype(int)
        subset = take(Z, [*(2 * self.rows), *(2 * self.rows + 1)])
        x, y = np.arange(2 * len(self.rows)).reshape(2, -1)
        expected = exact(case, subset, dtype)
        self.cross = expected.block(x, y)
        self.gram = with_noise(case, subset, expected).block(x, x)

    def inputs(self):
        """Fresh copies of X and Y."""
        return take(self.Z, range(0, 2 * self.n, 2)), take(self.Z, range(1, 2 * self.n, 2))

    def check(self, form=lambda data: data, label="", is_extreme=False):
        """Check every dense way to evaluate the kernel, on the inputs as `form` presents them."""
        k = self.case.kernel(self.d)
        X, Y = map(form, self.inputs())
        block, diagonal = np.ix_(self.rows, self.rows), np.diag_indices(len(self.rows))
        for name, expected, call, at in [
            ("k(X, Y)", self.cross, (k, X, Y), block),
            ("k(X)", self.gram, (k, X), block),
            ("diag", self.gram[diagonal], (k.diag, X), self.rows),
            ("paired", self.cross[diagonal], (k.paired, X, Y), self.rows),
        ]:
            expected.check_call(*call, at=at, is_extreme=is_extreme, label=f"{name}, {label} {self.n} x {self.d}")


@cache
def problem(case, n, d, *, kind="normal", dtype=np.float64, checked=10):
    return Problem(case, case.data(2 * n, d, kind=kind, dtype=dtype), n, d, dtype, checked)
