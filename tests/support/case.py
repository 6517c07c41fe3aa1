"""What the conformance suite needs to know about one example kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.support import samples


@dataclass(frozen=True, eq=False)
class Case:
    """An example kernel with its independent reference.

    name: unique; the test id.
    kernel: d -> a new kernel for rows of d features, fitted if it needs fitting.
    reference: (X, Y) -> the exact k(X, Y), computed without kcore.
    domain: any finite array -> one of the same shape and dtype that the kernel accepts.
    make_data: (rng, n) -> n rows, for a kernel whose input is not a numeric array. It ignores d.
    error_bound: (Z, tolerance) -> the error allowed on k(Z, Z), where a leaf's bound doesn't apply.
    noise: Z -> what White parts add to the diagonal of k(Z).
    learns: whether `fit` changes the kernel.
    portable: False if it holds a user's callable, which limits repr, equality and pickling.
    """

    name: str
    kernel: Callable
    reference: Callable
    domain: Callable = lambda Z: Z
    make_data: Callable | None = None
    error_bound: Callable | None = None
    noise: Callable | None = None
    learns: bool = False
    portable: bool = True

    def data(self, n, d, *, kind="normal", dtype=np.float64):
        """n seeded rows that the kernel accepts."""
        if self.make_data is not None:
            return self.make_data(np.random.default_rng(n), n)
        return self.domain(samples.sample(kind, n, d, dtype))


def take(data, rows):
    """A copy of some rows of an array, a frame, a dict of columns, a list, or a tuple of those."""
    if isinstance(data, tuple):
        return tuple(take(part, rows) for part in data)
    if isinstance(data, dict):
        return {name: take(column, rows) for name, column in data.items()}
    if isinstance(data, list):
        return [data[row] for row in rows]
    return getattr(data, "iloc", data)[np.asarray(rows, dtype=np.intp)]
