"""A kernel with its second argument prepared once."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from kcore._bound.kernel import BoundKernel
from kcore._bound.neighbors import By, Neighbors
from kcore._bound.queries import Queries
from kcore._graph.nodes import ALL
from kcore._kernel.compiler import Compiler, Request
from kcore._kernel.definition import Definition
from kcore._kernel.inputs import inputs_on
from kcore._kernel.ownership import SpotValues, check_spot_values, holds_functions, spot_values
from kcore._kernel.parametrized import as_part
from kcore._kernel.parts import learning_parts
from kcore._migrations import migrated, stamped
from kcore._prepare.copies import copied, is_plain
from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side

T = TypeVar("T")


class Reference:
    """A kernel together with a fixed Y, prepared for many queries with new rows X. `kernel.against(Y)` builds one.

    Y is read, checked and encoded once, so a query only has to evaluate its own pairs. The reference holds copies of
    the kernel and of Y. Any part of the kernel that needs fitting and isn't fitted yet is fitted on Y. Many threads can
    use a reference at once, and its pickle holds nothing that depends on the processor. A function can't be copied, so
    a query raises a ValueError if the function's values have changed.

    If X and Y are both tables, the order of Y's columns counts, unless the kernel was fitted on a table. Positions in
    `on`, and parameters with one value per feature, refer to that order.

    Parameters
    ----------
    kernel : Kernel
        The kernel to evaluate.
    Y : any input of the kernel
        The rows that new rows are compared with.

    Examples
    --------
    >>> import kcore as kc
    >>> people = kc.Gower().against({"age": [20, 30, 60], "city": ["Oslo", "Lima", "Oslo"]})
    >>> people({"age": [40], "city": ["Oslo"]})
    array([[0.75 , 0.375, 0.75 ]])
    """

    def __init__(self, kernel: Any, Y: Any) -> None:
        as_part("a Reference's kernel", kernel)  # raises unless it is a kernel
        kernel, side = copied(kernel), Side(Sample("Y", copied(Y, is_data=True)), is_kept=True)
        if any(part._fitted is None for part in learning_parts(kernel)):
            kernel._fit(inputs_on(side, keeps_fits=True))
        self._keep(kernel, side, None)
        self._spot_values = spot_values_of(self)

    def _keep(self, kernel: Definition, side: Side, spots: SpotValues | None) -> None:
        self._compiler, self._side, self._spot_values = Compiler(kernel, is_reused=True), side, spots
        graph = self._compiler.compiled(Pair(side, side, is_paired=True), Request()).graph
        for node in graph.nodes:
            side.get(node.reads[-1] if node.reads else None)
        self._queries = Queries(self._compiler, side)

    def __getstate__(self) -> dict[str, Any]:
        return stamped(
            {"kernel": self._compiler.kernel, "Y": self._side.sample.data, "_spot_values": self._spot_values}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrated(Reference, state)
        self._keep(state["kernel"], Side(Sample("Y", state["Y"]), is_kept=True), state["_spot_values"])

    def __repr__(self) -> str:
        return f"<Reference of {len(self._side.sample):,} rows under {self._compiler.kernel!r}>"

    def __call__(self, X: Any) -> np.ndarray:
        """Compute `k(X, Y)`, with one row for each row of X and one column for each row of Y."""
        matrix = self._queries.values(X)
        return self._query(X, BoundKernel.checked).dense() if matrix is None else matrix

    def nearest(self, X: Any, *, neighbors: int = 5, by: By = "distance") -> Neighbors:
        """Find the nearest rows of Y for each row of X, as `Kernel.nearest` does.

        If the search uses a tree on Y, the tree is built at the first such call and then kept.
        """
        found = self._queries.nearest(X, neighbors, by)
        return found or self._query(X, lambda bound: bound.nearest(neighbors, by))

    def sparse(self, X: Any, *, threshold: float | None = None, neighbors: int | None = None) -> csr_array:
        """Compute the non-zero entries of `k(X, Y)` as a sparse matrix, as `Kernel.sparse` does."""
        return self._query(X, lambda bound: bound.sparse(threshold, neighbors))

    def operator(self, X: Any, *, tol: float = 0) -> LinearOperator:
        """Return `k(X, Y)` as a linear operator, as `Kernel.operator` does.

        The operator may refer to X without copying it, so don't change X while it is in use.
        """
        return self._query(X, lambda bound: bound.operator(tol))

    def _query(self, X: Any, ask: Callable[[BoundKernel], T]) -> T:
        try:
            return ask(bound_against(self, X))
        except (TypeError, ValueError) as error:
            own = error
        # Repeat it as k(X, Y), so that a mismatch of columns gets the same message as in a plain call.
        BoundKernel(self._compiler, Pair.of(X, self._side.sample.data)).checked()
        raise own

    def _bound(self, X: Any) -> BoundKernel:
        return BoundKernel(self._compiler, Pair(Side(Sample.of("X", X), self._side), self._side))

    def _rectangle(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        bound = self._bound(take_rows(self._side.sample, rows, shares_objects=True))
        bound.in_float64().take(ALL, columns).fill(values := np.empty((len(rows), len(columns))))
        return values


def borrowing(kernel: Definition, name: str, data: Any, spots: SpotValues | None = None) -> Reference:
    """A reference that copies neither the kernel nor the data, so neither may change. Errors call the data `name`."""
    reference = object.__new__(Reference)
    reference._keep(kernel, Side(Sample(name, data), is_kept=True), spots)
    return reference


def spot_values_of(reference: Reference) -> SpotValues | None:
    """The values by which queries will check the kernel's functions, or None if it has none."""
    if not holds_functions(reference._compiler.kernel):
        return None
    sample = reference._side.sample
    return spot_values(reference._rectangle, len(sample), not is_plain(sample.data))


def queries_of(reference: Reference) -> Queries:
    return reference._queries


def bound_against(reference: Reference, X: Any) -> BoundKernel:
    check_spot_values(reference._rectangle, reference._spot_values, reference._compiler.kernel)
    return reference._bound(X)
