"""The exponential of the Jensen-Shannon divergence."""

import math
import operator
from functools import partial, reduce

import numpy as np

from kcore._graph import ops
from kcore._graph.bytecode import cell
from kcore._graph.codes import Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Block, Evaluator, Node
from kcore._graph.terms import DIVERGENCE
from kcore._graph.vectors import Vectors
from kcore._kernel.parameters import POSITIVE, Number
from kcore._kernel.properties import PSD, UNIT, Traits
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore._system import HAS_LONG_DOUBLE, lacks_long_double
from kcore.kernels.distributions.discrete import OnDistributions, normalized

_MAX_AMPLIFICATION = 300  # the most that the entropies' rounding errors may grow, for a result within 1e-12
_MAX_FLOAT64_GAMMA = 1e6  # the rounding of the probabilities themselves is amplified by sqrt(gamma)
_CELLS = 1 << 18


class JensenShannon(OnDistributions):
    """The Jensen-Shannon kernel between discrete probability distributions.

    `k(p, q) = exp(-gamma (H((p + q) / 2) - (H(p) + H(q)) / 2))`, where H is the entropy in nats. Each row is divided by
    its sum, so you can pass counts. A negative value or a row of zeros is an error.

    Parameters
    ----------
    gamma : float
        The rate of decay with the Jensen-Shannon divergence.

    Examples
    --------
    >>> JensenShannon()([[1, 0], [0, 7]]).round(6)
    array([[1. , 0.5],
           [0.5, 1. ]])
    """

    gamma = Number(POSITIVE, default=1, is_learned=True)
    _TRAITS = Traits(PSD, UNIT)

    def _formula(self, vectors: Vectors, gamma: Coefficient) -> Node:
        d = vectors.n_features
        if vectors.are_moving:
            return ops.decay(_term_by_term(vectors.encoded(normalized, np.float64)), gamma / 2)
        if (gamma * math.log(2 * d) * math.sqrt(1 + d / 100)).holds(partial(operator.ge, _MAX_AMPLIFICATION)):
            return ops.decay(vectors.leaf(DIVERGENCE), gamma / 2)
        dtype = np.float64 if gamma.holds(partial(operator.ge, _MAX_FLOAT64_GAMMA)) else np.longdouble
        if not (HAS_LONG_DOUBLE or gamma.holds(partial(operator.ge, 100 * _MAX_FLOAT64_GAMMA))):
            raise lacks_long_double("JensenShannon with a gamma above 1e8 needs more than float64's precision")
        laws = vectors.encoded(normalized, dtype)
        return ops.decay(Block(_from_differences, (laws.x, laws.y)), gamma / 2)


def _term_by_term(laws: Vectors) -> Node:
    """Return twice the divergence, in a form that is differentiable in the points.

    Where a probability is 0, its infinite slope counts as 0.
    """
    p, q = cell(Source.X_ROW, 0), cell(Source.Y_ROW, 0)
    mean = ops.add(p, q, 0.5, 0.5)
    logs = (ops.log(ops.ratio(own, mean)) for own in (p, q))
    terms = (ops.keep(own, ops.multiply(own, log)) for own, log in zip((p, q), logs, strict=True))
    return ops.clip(Interpreted.of(laws, laws.n_features, reduce(ops.add, terms)), 0, math.inf)


def _from_differences(pair: Pair, x: Points, y: Points) -> Evaluator:
    """Twice the divergence, in a slower form whose terms stay accurate however close the two rows are."""
    return Evaluator(
        lambda rows, columns: _twice_divergence(x.values[rows][:, None], y.values[columns]),
        lambda rows, columns: _twice_divergence(x.values[rows], y.values[columns]),
        window=max(1, math.isqrt(_CELLS // x.n_features)),
    )


def _twice_divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    total = p + q
    t = np.divide(abs(p - q), total, out=np.zeros_like(total), where=total > 0).astype(np.float64, copy=False)
    t = np.minimum(t, 1 - 2.0**-53)
    # (1 + t) log(1 + t) + (1 - t) log(1 - t), in a form that doesn't cancel near 0.
    near = 2 * t * np.arctanh(t) + np.log1p(-t * t)
    terms = np.where(t < 0.5, near, (1 + t) * np.log1p(t) + (1 - t) * np.log1p(-t))
    return (total * terms).sum(axis=-1) / 2
