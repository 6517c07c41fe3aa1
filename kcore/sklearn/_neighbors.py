"""The graph of nearest rows as a step of a pipeline."""

from typing import Any, Self

from scipy import sparse

from kcore._bound import as_graph, may_have_levelled_off
from kcore._kernel.parameters import NON_NEGATIVE, check_count, check_number
from kcore.kernels.base import Kernel
from kcore.sklearn._training import RowsTransformer

_DEFAULT_NEIGHBORS = 5


class NeighborsTransformer(RowsTransformer):
    """Turns X into a sparse graph of its distances to the training rows, for a step with ``metric="precomputed"``.

    The distances are the kernel's, as in `Kernel.distance`; those of `Linear` are Euclidean. Each row's entries are in
    order of distance, and a distance of 0 is stored. The kernel is fitted on the training rows.

    Parameters
    ----------
    kernel : Kernel
        The kernel whose distance is used.
    neighbors : int, optional
        Each row keeps its `neighbors + 1` nearest training rows, as in scikit-learn, because a training row also finds
        itself. The default is 5 if no radius is given.
    radius : float, optional
        Each row keeps all training rows at this distance or less. Give either `neighbors` or `radius`, not both.

    Attributes
    ----------
    kernel_ : Kernel
        The fitted copy of the kernel.
    X_fit_ : same kind as X
        A copy of the training data.
    n_samples_fit_ : int
        The number of training rows.

    Examples
    --------
    >>> from kcore import Linear
    >>> NeighborsTransformer(Linear(), neighbors=1).fit([[0], [3], [7]]).transform([[1]]).toarray()
    array([[1., 2., 0.]])
    """

    def __init__(self, kernel: Kernel, *, neighbors: int | None = None, radius: float | None = None) -> None:
        self.kernel, self.neighbors, self.radius = kernel, neighbors, radius

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of X, and fit a copy of the kernel on it. y is ignored."""
        self._count()
        self._keep_training(X)
        return self

    def transform(self, X: Any) -> sparse.csr_array:
        """Return the sparse graph of distances, with a row for each row of X and a column for each training row."""
        self._check_fitted()
        count = self._count()
        if self.radius is not None:
            return self._against_training(X).search().within(float(self.radius))
        count, queries = count + (count < self.n_samples_fit_), self._queries(X)
        found = None if queries is None else queries.nearest(X, count, "distance")
        if found is None or may_have_levelled_off(found.distances):
            return self._against_training(X).search().nearest_graph(count)
        return as_graph(found.indices, found.distances, self.n_samples_fit_)

    def _count(self) -> int:
        """Check `neighbors` and `radius`, and return the number of neighbours."""
        if self.radius is not None and self.neighbors is not None:
            raise ValueError(f"give neighbors or radius, not both: they are {self.neighbors!r} and {self.radius!r}")
        if self.radius is not None:
            check_number("radius", self.radius, NON_NEGATIVE)
        return check_count("neighbors", _DEFAULT_NEIGHBORS if self.neighbors is None else self.neighbors)
