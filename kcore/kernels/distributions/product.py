"""The probability product kernel."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from kcore._graph import ops
from kcore._graph.nodes import Node, Rescalable
from kcore._graph.pullbacks import pulled_back_by
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Number
from kcore._kernel.properties import NON_NEGATIVE_VALUES, PSD, Traits
from kcore._prepare.models import is_model
from kcore._prepare.sample import Sample
from kcore._system import HAS_LONG_DOUBLE, lacks_long_double
from kcore.kernels.distributions.discrete import OnDistributions, normalized, pull_normalized
from kcore.kernels.distributions.gaussians import log_product

# Up to this power, no row's greatest probability can underflow.
_SAFE_RHO = 10
_MAX_RHO_IN_FLOAT64 = 2000
_MODEL_KEYS = frozenset({"mean", "covariance", "means", "covariances"})


class ProbabilityProduct(OnDistributions):
    """The probability product kernel between distributions: `k(p, q)` is the sum, or the integral, of `(p q)^rho`.

    A row of numbers is taken as a discrete distribution, and is divided by its sum. For continuous distributions, pass
    a list of these:

    - Gaussians: `{"mean": ..., "covariance": ...}`, or SciPy's frozen `multivariate_normal`.
    - Gaussian mixtures, if `rho` is 1: `{"weights": ..., "means": ..., "covariances": ...}`, or scikit-learn's fitted
      `GaussianMixture`.

    Parameters
    ----------
    rho : float
        The exponent. 0.5 gives the Bhattacharyya coefficient, and 1 gives the expected likelihood kernel.

    Examples
    --------
    >>> ProbabilityProduct()([[1, 1]], [[1, 0]]).round(6)
    array([[0.707107]])
    >>> ProbabilityProduct()([{"mean": 0, "covariance": 1}], [{"mean": 1, "covariance": 4}]).round(6)
    array([[0.850805]])
    """

    rho = Number(POSITIVE, default=0.5)
    _reads = "either"
    _TRAITS = Traits(PSD, NON_NEGATIVE_VALUES)
    _takes_sparse = True

    def _build(self, inputs: Inputs) -> Node:
        rho = float(self.rho)
        if inputs.ask(_has_models):
            value = ops.exp(log_product(inputs, rho))
            rescaled = ops.exp(log_product(inputs, rho, is_rescaled=True))
            return Rescalable(ops.clip(value, 0, 1) if rho == 0.5 else value, rescaled)
        value = super()._build(inputs)
        return value if rho <= _SAFE_RHO else Rescalable(value, self._dot_of_powers(self._checked(inputs), np.maximum))

    def _formula(self, vectors: Vectors) -> Node:
        value = self._dot_of_powers(vectors, by=np.add)
        return ops.clip(value, 0, 1) if self.rho >= 0.5 else value

    def _dot_of_powers(self, vectors: Vectors, by: np.ufunc) -> Node:
        return vectors.encoded(_powers, float(self.rho), by).leaf(DOT)

    def _support(self, inputs: Inputs, threshold: float) -> None:
        return None


def _pull_powers(adjoint: np.ndarray, rows: np.ndarray, rho: float, by: np.ufunc) -> np.ndarray:
    """Carry a derivative back through `_powers`. For rho < 1, the infinite slope at 0 counts as 0."""
    p = normalized(rows, np.longdouble, by)
    slopes = rho * np.power(p, rho - 1, out=np.zeros_like(p), where=(p > 0) | (rho >= 1))
    return pull_normalized(adjoint * slopes, rows, np.float64, by)


@pulled_back_by(_pull_powers)
def _powers(rows: Any, rho: float, by: np.ufunc) -> Any:
    # A high power magnifies rounding errors, and a low one makes even values that underflow float64 matter.
    dtype = np.float64 if 0.05 <= rho <= 100 else np.longdouble
    p = normalized(rows, dtype, by)
    cells = p.data if sparse.issparse(p) else p
    if dtype is np.longdouble and not HAS_LONG_DOUBLE:
        is_lost = (cells < sys.float_info.min) & ((rows.data if sparse.issparse(rows) else rows) > 0)
        if rho > _MAX_RHO_IN_FLOAT64 or (rho < 1 and is_lost.any()):
            raise lacks_long_double(f"With rho={rho:g}, the probabilities need more than float64's precision or range")
    cells **= dtype(rho)
    return p.astype(np.float64, copy=False)


def _has_models(x: Sample, y: Sample) -> bool:
    for sample in (x, y):
        # Such a table would otherwise be mistaken for histograms of two bins.
        if set(sample.labels or ()) == {"mean", "covariance"} and not sample.is_records:
            raise TypeError(f"{sample.name} must be a list with one dict per Gaussian, not one dict or table")
    firsts = [_first_cells(x), _first_cells(y)]
    return firsts == [[], []] or any(is_model(cells[0]) for cells in firsts if cells)


def _first_cells(sample: Sample) -> list[Any] | None:
    """Return a list with the sample's first object, if it has one, or None if it can't be a list of objects."""
    if sample.is_records:
        is_list = not _MODEL_KEYS.isdisjoint(sample.labels or ()) or not sample.holds_numbers()
    elif sample.table is not None:
        is_list = len(sample.table) == 1
    elif sparse.issparse(sample.data):
        is_list = False
    else:
        is_sequence = sample.is_column or isinstance(sample.data, list | tuple)
        is_list = is_sequence or len(getattr(sample.data, "shape", ())) == 1
    return sample.objects()[:1] if is_list else None
