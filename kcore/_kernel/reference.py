"""A kernel with its second argument prepared once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from kcore._kernel.calls import Call, inputs_on, learning_parts
from kcore._kernel.compiler import Compiler
from kcore._kernel.neighbors import By, Neighbors, nearest, sparse_matrix
from kcore._kernel.parametrized import as_part
from kcore._prepare.copies import copied
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._run import dense


class Reference:
    """Rows that new rows are compared with again and again, as ``kernel.against(Y)`` builds them.

    Y is read, checked and encoded once, so each query costs only its own pairs. The reference owns copies of the
    kernel and of Y, and fits on Y any part of its kernel that isn't fitted yet. Many threads can use it at once,
    and its pickle holds only the kernel and Y. Where X and Y are tables, Y's order of columns counts: for
    positions in `on`, and for a parameter with one value a feature.

    Parameters
    ----------
    kernel : Kernel
    Y : any input of the kernel

    Examples
    --------
    >>> import kcore as kc
    >>> people = kc.Gower().against({"age": [20, 30, 60], "city": ["Oslo", "Lima", "Oslo"]})
    >>> people({"age": [40], "city": ["Oslo"]})
    array([[0.75 , 0.375, 0.75 ]])
    """

    def __init__(self, kernel: Any, Y: Any) -> None:
        as_part("a Reference's kernel", kernel)  # which refuses anything else
        kernel, side = copied(kernel), Side(Sample("Y", copied(Y, is_data=True)), is_kept=True)
        if any(part._fitted is None for part in learning_parts(kernel)):
            kernel._fit(inputs_on(side, keeps_fits=True))
        self._keep(kernel, side)

    def _keep(self, kernel: Any, side: Side) -> None:
        self._compiler, self._side = Compiler(kernel), side
        graph = self._compiler.compiled(Pair(side, side, is_paired=True)).graph
        for node in graph.nodes:
            side.get(node.reads[-1] if node.reads else None)

    def __getstate__(self) -> dict[str, Any]:
        return {"kernel": self._compiler.kernel, "Y": self._side.sample.data}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._keep(state["kernel"], Side(Sample("Y", state["Y"]), is_kept=True))

    def __repr__(self) -> str:
        return f"<Reference of {len(self._side.sample):,} rows under {self._compiler.kernel!r}>"

    def __call__(self, X: Any) -> np.ndarray:
        """``k(X, Y)``: one row for each row of X, and one column for each of Y."""
        return dense.dense(self._bound(X, Call.plan))

    def nearest(self, X: Any, *, neighbors: int = 5, by: By = "distance") -> Neighbors:
        """``k.nearest(X, Y, neighbors=neighbors, by=by)``. A tree on Y is built at the first call that needs one."""
        return self._bound(X, lambda call: nearest(call, neighbors, by))

    def sparse(self, X: Any, *, threshold: float | None = None, neighbors: int | None = None) -> csr_array:
        """``k.sparse(X, Y, threshold=threshold, neighbors=neighbors)``."""
        return self._bound(X, lambda call: sparse_matrix(call, threshold, neighbors))

    def operator(self, X: Any) -> LinearOperator:
        """``k.operator(X, Y)``. It may refer to X, so don't change that while it is in use."""
        return self._bound(X, Call.operator)

    def _bound(self, X: Any, bind: Callable[[Call], Any]) -> Any:
        try:
            return bind(call_against(self, X))
        except (TypeError, ValueError) as error:
            own = error
        # Y leads here and X in a call, so a mismatch would be worded the other way round.
        Call(self._compiler, Pair.of(X, self._side.sample.data)).plan()
        raise own


def borrowing(kernel: Any, name: str, data: Any) -> Reference:
    """A reference on a kernel and rows that their owner won't change. Errors call the rows by this name."""
    reference = object.__new__(Reference)
    reference._keep(kernel, Side(Sample(name, data), is_kept=True))
    return reference


def call_against(reference: Reference, X: Any) -> Call:
    return Call(reference._compiler, Pair(Side(Sample("X", X), reference._side), reference._side))
