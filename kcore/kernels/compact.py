"""Kernels that are exactly 0 beyond a radius."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from kcore._core.codes import Term
from kcore._inputs.pair import Pair
from kcore._plan import ops
from kcore._plan.nodes import Leaf, Node
from kcore._plan.support import Region, Support
from kcore._plan.vectors import Vectors
from kcore.kernels._parameters import AT_LEAST_ONE, POSITIVE, Integer, Number, PerFeature
from kcore.kernels._properties import UNIT, Definiteness
from kcore.kernels._vector import VectorKernel, is_uniform, shared_by_features


class _WithRadius(VectorKernel):
    radius = PerFeature(POSITIVE, default=1, is_learned=True)

    _stationary = True
    _values = UNIT

    def _is_compact(self, n_features: int | None) -> bool:
        return True

    def _gaps(self, vectors: Vectors) -> list[Node]:
        """|x_i - y_i| / radius_i for each feature."""
        return [column.leaf(Term.ABSOLUTE, slope) for column, slope in vectors.columns_with(self._slopes(vectors))]

    def _slopes(self, vectors: Vectors) -> Any:
        """1 / radius, rounded up in the data's type, so that a point on the boundary scores exactly 0."""
        radius = self._per_feature("radius", vectors)
        if isinstance(radius, float):
            return _reciprocal_above(radius, vectors.is_single)
        return np.array([_reciprocal_above(value, vectors.is_single) for value in radius])


def _reciprocal_above(radius: float, is_single: bool) -> float:
    kind = np.float32 if is_single and 1e-30 < radius < 1e30 else np.float64
    slope = kind(1 / radius)
    is_below = Fraction(float(slope)) * Fraction(radius) < 1
    return float(np.nextafter(slope, kind(np.inf)) if is_below else slope)


class _InBall(_WithRadius):
    """A function of s = |(x - y) / radius| that is 0 from s = 1 on."""

    def is_radial(self) -> bool:
        return is_uniform(self.radius)

    def _takes_sparse(self) -> bool:
        return True

    def _falloff(self, vectors: Vectors) -> Any:
        return self._slopes(vectors)

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        vectors = pair.vectors()
        return super()._support(pair, threshold) or Support((Region(vectors, self._slopes(vectors)),))

    def _formula(self, vectors: Vectors) -> Node:
        squared, slope = vectors.squared_distance(self._slopes(vectors))
        squared.is_exact = True
        return ops.multiply_within(*_profile(ops.sqrt(squared), slope, *self._factors(vectors.n_features)), 0, 1)

    def _factors(self, n_features: int) -> tuple[float, list[float]]:
        """The kernel is a power of (1 - s)+ times a polynomial in s: that power, and the coefficients."""
        raise NotImplementedError

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        slopes = self._slopes(vectors)
        squared, slope = vectors.squared_distance(slopes)
        exponent, coefficients = self._factors(vectors.n_features)
        p, s = Polynomial(coefficients), Polynomial([0, 1])
        factors = _profile(ops.sqrt(squared), slope, exponent - 1, (s * (exponent * p - (1 - s) * p.deriv())).coef)
        return shared_by_features(ops.multiply(*factors), vectors, slopes)


def _profile(distance: Node, slope: float, exponent: float, coefficients: Any) -> tuple[Node, Node]:
    """(1 - s)+ to a power, and a polynomial in s = slope * distance."""
    # Far outside the support, high powers of s could overflow.
    s = ops.affine(distance, slope)
    polynomial = ops.polynomial(ops.clip(s, 0, 1) if len(coefficients) > 2 else s, coefficients)
    return _ramp_power(distance, slope, exponent), polynomial


def _inside(s: Node) -> Node:
    """s where it is below 1, and 0 elsewhere: the derivative of (1 - s)+ in the logarithm of the radius."""
    return ops.multiply(s, _ramp_power(s, 1, 0))


def _ramp_power(distance: Node, slope: float, exponent: float) -> Node:
    """(1 - s)+ to a power."""
    ramp = ops.ramp(distance, slope)
    if exponent == 0:
        return ops.is_positive(ramp)
    if exponent <= 8 and exponent % 1 == 0:
        return ops.power(ramp, exponent)
    if exponent <= 8 and exponent % 1 == 0.5:
        return ops.multiply(ops.power(ramp, exponent - 0.5), ops.sqrt(ramp))
    # Forming 1 - s first would round it, and the power would magnify that.
    return ops.exp(ops.log1p(ops.clip(ops.affine(distance, slope), 0, 1), -1), exponent)


class Triangular(_InBall):
    """k(x, y) = max(1 - |(x - y) / radius|, 0).

    Positive definite for one feature only. `Askey` and `Wendland` are for any number.

    Parameters
    ----------
    radius : float or one a feature

    Examples
    --------
    >>> Triangular(4)([[0]], [[1], [4]])
    array([[0.75, 0.  ]])
    """

    _caveat = "it is positive semi-definite on one feature only; Askey and Wendland are on any number"

    def _definiteness(self, n_features: int | None) -> Definiteness:
        return Definiteness.PSD if n_features == 1 else Definiteness.UNKNOWN

    def _factors(self, n_features: int) -> tuple[float, list[float]]:
        return 1, [1]


class Askey(_InBall):
    """k(x, y) = max(1 - |(x - y) / radius|, 0)^nu.

    Parameters
    ----------
    radius : float or one a feature
    nu : float, optional
        At least 1. The kernel is positive definite from (n_features + 1) / 2 on, which is the default.

    Examples
    --------
    >>> Askey(2)([[0, 0, 0]], [[1, 0, 0]])
    array([[0.25]])
    """

    nu = Number(AT_LEAST_ONE, default=None)

    _caveat = "it needs nu >= (n_features + 1) / 2"

    def _definiteness(self, n_features: int | None) -> Definiteness:
        is_psd = self.nu is None or (n_features is not None and self.nu >= (n_features + 1) / 2)
        return Definiteness.PSD if is_psd else Definiteness.UNKNOWN

    def _factors(self, n_features: int) -> tuple[float, list[float]]:
        return (n_features + 1) / 2 if self.nu is None else float(self.nu), [1]


class Wendland(_InBall):
    """k(x, y) = max(1 - s, 0)^(l + order) p(s), with s = |(x - y) / radius| and l = dim // 2 + order + 1.

    p is Wendland's polynomial of degree `order`, with p(0) = 1; for order 1 it is (l + 1) s + 1.

    Parameters
    ----------
    radius : float or one a feature
    order : int
        From 0 to 3. The kernel has 2 * order continuous derivatives.
    dim : int, optional
        The kernel is positive definite on up to this many features. The default is the data's width.

    Examples
    --------
    >>> Wendland(1, order=2)([[0.0]], [[0.5]]) * 64
    array([[11.]])
    """

    order = Integer(0, 3, default=1)
    dim = Integer(1, 10**9, default=None)

    _caveat = "it needs dim >= n_features"

    def _definiteness(self, n_features: int | None) -> Definiteness:
        is_psd = self.dim is None or (n_features is not None and n_features <= self.dim)
        return Definiteness.PSD if is_psd else Definiteness.UNKNOWN

    def _factors(self, n_features: int) -> tuple[float, list[float]]:
        order = int(self.order)
        n = int(self.dim or n_features) // 2 + order + 1
        polynomials = (
            [1.0],
            [1.0, n + 1],
            [1.0, n + 2, (n + 1) * (n + 3) / 3],
            [1.0, n + 3, (2 * n * n + 12 * n + 15) / 5, (n + 1) * (n + 3) * (n + 5) / 15],
        )
        return n + order, polynomials[order]


class Truncated(_WithRadius):
    """k(x, y) = mean_i max(1 - |x_i - y_i| / radius_i, 0).

    Non-zero as soon as any one feature is close, so it is compact for one feature only.

    Parameters
    ----------
    radius : float or one a feature

    Examples
    --------
    >>> Truncated(2)([[0, 0]], [[1, 50]])
    array([[0.25]])
    """

    def _is_compact(self, n_features: int | None) -> bool:
        return n_features == 1

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        vectors = pair.vectors()
        if vectors.is_sparse:
            return Support((Region(vectors, 1.0),))  # sparse input is scanned, whatever the region
        columns, leaf = vectors.columns_with(self._slopes(vectors)), self._capped_gaps(vectors)
        regions = (Region(column, slope, feature_of=leaf) for column, slope in columns)
        return Support(tuple(regions), is_tight=threshold == 0)

    def _capped_gaps(self, vectors: Vectors) -> Leaf:
        # A feature at or past its radius adds at least 1, so a pair with no close feature scores exactly 0.
        slopes, radius = self._slopes(vectors), self._per_feature("radius", vectors)
        caps = np.multiply(radius, 1 + 2.0**-23) if vectors.is_single else radius
        return vectors.leaf(Term.CAPPED, np.reshape([slopes, caps], (2, -1)))

    def _formula(self, vectors: Vectors) -> Node:
        return ops.ramp(self._capped_gaps(vectors), _reciprocal_above(vectors.n_features, vectors.is_single))

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        return [ops.affine(_inside(s), 1 / vectors.n_features) for s in self._gaps(vectors)]


class TruncatedProduct(_WithRadius):
    """k(x, y) = prod_i max(1 - |x_i - y_i| / radius_i, 0).

    Zero as soon as any one feature is far.

    Parameters
    ----------
    radius : float or one a feature

    Examples
    --------
    >>> TruncatedProduct(2)([[0, 0]], [[1, 1], [1, 50]])
    array([[0.25, 0.  ]])
    """

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        vectors = pair.vectors()
        return Support((Region(vectors, self._slopes(vectors), is_box=True),), is_tight=threshold == 0)

    def _formula(self, vectors: Vectors) -> Node:
        return vectors.leaf(Term.HINGE_PRODUCT, self._slopes(vectors))

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        gaps = self._gaps(vectors)
        return list(map(ops.multiply, map(_inside, gaps), ops.products_of_others([ops.ramp(s, 1) for s in gaps])))
