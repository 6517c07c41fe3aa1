"""A preconditioner of low rank, for so much smoothing that a few neighbours can't average it out."""

import numpy as np
from scipy import linalg

from kcore._chunks import row_slices
from kcore._machine import usable_memory
from kcore._solvers.interpolation.system import Span, System
from kcore._solvers.linalg import Map, times
from kcore._solvers.preconditioners import by_woodbury

_MAX_RANK, _MAX_BYTES = 600, 2e9


class Landmarks:
    """Nyström's approximation from the first sites of an order, in the combinations that cancel the polynomials."""

    def __init__(self, system: System, order: np.ndarray) -> None:
        n_sites, n_terms = system.monomials.shape
        rank = min(_MAX_RANK, n_sites // 8, int(min(_MAX_BYTES, usable_memory() / 4) / 8 / n_sites))
        self.system, self.rows = system, order[: rank + n_terms]
        span, matrix = Span(system.monomials[self.rows]), system.noiseless.take(self.rows, self.rows).dense()
        values, vectors = linalg.eigh(span.removed_from(span.removed_from(matrix).T))
        is_kept = values > 1e-14 * np.linalg.norm(matrix)
        self.combinations = span.removed_from(vectors[:, is_kept]) / np.sqrt(values[is_kept])
        #: About the largest eigenvalue that the approximation lacks.
        self.left_out = values[is_kept].min(initial=np.inf) * n_sites / len(self.rows)

    def preconditioner(self) -> Map | None:
        system, (n_sites, n_terms) = self.system, self.system.monomials.shape
        factor = np.empty((n_sites, n_terms + self.combinations.shape[1]))
        factor[:, :n_terms] = system.span.basis
        for some in row_slices(n_sites, len(self.rows)):
            factor[some, n_terms:] = times(system.noiseless.take(some, self.rows).dense(), self.combinations)
        inverse = by_woodbury(factor, system.noise + self.left_out, n_terms)
        return inverse and (lambda residuals: system.span.removed_from(inverse(residuals)))
