"""A preconditioner from local Lagrange functions (Faul, Goodsell and Powell, 2005).

The sites go from coarse to fine. Each is predicted from the nearest earlier ones, by weights that reproduce the
polynomials. The rows of U' give the standardised errors of those predictions, and U U' is near the inverse.
"""

import numpy as np
from scipy import sparse

from kcore._bound import Marginals, Search
from kcore._core.combinations import write_factor_rows
from kcore._solvers.gaussian_process.ordering import Band, Neighborhoods
from kcore._solvers.gram import NOT_FINITE
from kcore._solvers.interpolation.system import CannotIterate, System, with_anchors
from kcore._solvers.linalg import combined
from kcore._threads import get_num_threads

#: By the dimension. More take longer to set up, but in three dimensions an iteration costs as much.
_NEIGHBORS = {1: 30, 2: 30, 3: 50}
_INDEFINITE = "the kernel is not conditionally positive definite, or needs a higher `degree` to be so"


class Lagrange:
    """The nugget is added to the smoothing. It keeps sites that nearly coincide from magnifying rounding errors."""

    def __init__(self, system: System, search: Search, order: np.ndarray, nugget: float) -> None:
        """The order must start with the anchors."""
        self.system, self.nugget = system, nugget
        #: For each site, the variance of its prediction's error.
        self.variances = np.full(len(system.values), np.inf)
        count = min(max(_NEIGHBORS[system.coordinates.shape[1]], 3 * len(system.anchors)), len(order) - 1)
        self._by_sites = self._rows(Neighborhoods.of(search, count, order))
        self._by_neighbors = self._by_sites.T.tocsr()

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        return self.system.span.removed_from(combined(self._by_neighbors, combined(self._by_sites, residuals)))

    def _rows(self, neighborhoods: Neighborhoods) -> sparse.csr_array:
        system, (_, head, bands), anchors = self.system, neighborhoods, self.system.anchors
        n_sites, width, bound = len(system.values), len(head), system.noiseless
        kind = np.int32 if n_sites * width < 2**31 else np.int64
        values, indices = np.zeros((n_sites, width)), np.zeros((n_sites, width), kind)
        own = Marginals((system.diagonal + self.nugget)[:, None], system.coordinates, np.empty((n_sites, 0)))
        options = np.empty((n_sites, 0)), True, None, system.powers

        def write(rows: np.ndarray, lists: np.ndarray) -> None:
            for some, neighbors, found in bound.conditionals(bound, (own, own), rows, lists, *options):
                if found is None:
                    raise ValueError(NOT_FINITE)
                if not found.variances.min() > -100 * self.nugget:
                    raise CannotIterate(_INDEFINITE)
                self.variances[some] = variances = found.variances[:, 0].clip(min=self.nugget)
                weights = found.weights[:, 0]
                write_factor_rows(some, neighbors.clip(min=0), weights, variances, indices, values, get_num_threads)

        earlier = np.where(np.tri(width, width - 1, -1, bool), head[:-1], -1)
        for rows, neighbors, _ in (Band(head[len(anchors) :], earlier[len(anchors) :], 1), *bands):
            write(rows, neighbors)
            if (is_undetermined := np.isinf(self.variances[rows])).any():
                write(rows[is_undetermined], with_anchors(neighbors[is_undetermined], anchors)[:, : width - 1])
        starts = np.arange(0, values.size + 1, width, dtype=kind)
        return sparse.csr_array((values.ravel(), indices.ravel(), starts), (n_sites, n_sites))
