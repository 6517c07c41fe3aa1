"""The exponential of the Jensen-Shannon divergence."""

import math

import numpy as np

from kcore._core.codes import Term
from kcore._inputs.pair import Pair
from kcore._plan import ops, precision
from kcore._plan.nodes import Block, Leaf, Node
from kcore._plan.plan import Plan
from kcore._plan.points import Points
from kcore._plan.vectors import Vectors
from kcore._sinks import pairs
from kcore.kernels import _sides
from kcore.kernels._parameters import POSITIVE, Number
from kcore.kernels._properties import UNIT
from kcore.kernels.distributions.discrete import OnDistributions, normalized

_MAX_AMPLIFICATION = 300  # of the entropies' rounding errors, for a result within 1e-12
_MAX_FLOAT64_GAMMA = 1e6  # the rounding of the probabilities themselves is amplified by sqrt(gamma)
_CELLS = 1 << 18


class JensenShannon(OnDistributions):
    """k(p, q) = exp(-gamma (H((p + q) / 2) - (H(p) + H(q)) / 2)), where H is the entropy in nats.

    Each row is divided by its sum, so counts will do. A negative cell or a row of zeros is an error.

    Parameters
    ----------
    gamma : float

    Examples
    --------
    >>> JensenShannon()([[1, 0], [0, 7]]).round(6)
    array([[1. , 0.5],
           [0.5, 1. ]])
    """

    gamma = Number(POSITIVE, default=1, is_learned=True)

    _values = UNIT

    def _formula(self, vectors: Vectors) -> Node:
        gamma, d = float(self.gamma), vectors.n_features
        dtype = np.float64 if gamma <= _MAX_FLOAT64_GAMMA else np.longdouble
        laws = vectors.encoded(lambda rows: normalized(rows, dtype))
        entropies_will_do = gamma * math.log(2 * d) * math.sqrt(1 + d / 100) <= _MAX_AMPLIFICATION
        twice_divergence = _from_entropies(laws) if entropies_will_do else _from_differences(laws)
        return ops.exp(twice_divergence, -gamma / 2)

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        value = self._node(pair)
        return [ops.multiply(value, ops.log(ops.clip(value, 1e-300, 1)))]


def _from_entropies(laws: Vectors) -> Node:
    rows = _own_terms(laws.x) / 2
    columns = rows if laws.y is laws.x else _own_terms(laws.y) / 2
    return ops.clip(ops.add(_sides.row_plus_column(rows, columns), laws.leaf(Term.ENTROPY), 1, -1), 0, math.inf)


def _own_terms(points: Points) -> np.ndarray:
    """From the same loop as the pairs' terms, so that equal rows cancel exactly."""
    n_rows = len(points.values)
    plan = Plan([Leaf(Term.ENTROPY, points, points)], (n_rows, n_rows), precision.DTYPES[precision.DOUBLE], True)
    return pairs.diagonal(plan)[0]


def _from_differences(laws: Vectors) -> Node:
    """Slower, but each term keeps its relative accuracy however close the two rows are."""
    x, y = laws.x.values, laws.y.values
    return Block(
        lambda rows, columns: _twice_divergence(x[rows][:, None], y[columns]),
        lambda rows, columns: _twice_divergence(x[rows], y[columns]),
        window=max(1, math.isqrt(_CELLS // laws.n_features)),
    )


def _twice_divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    total = p + q
    t = np.divide(abs(p - q), total, out=np.zeros_like(total), where=total > 0).astype(np.float64, copy=False)
    t = np.minimum(t, 1 - 2.0**-53)
    # (1 + t) log(1 + t) + (1 - t) log(1 - t), in a form that doesn't cancel near 0.
    near = 2 * t * np.arctanh(t) + np.log1p(-t * t)
    terms = np.where(t < 0.5, near, (1 + t) * np.log1p(t) + (1 - t) * np.log1p(-t))
    return (total * terms).sum(axis=-1) / 2
