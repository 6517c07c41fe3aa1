"""Kernels that are exactly 0 beyond a radius."""

from dataclasses import replace
from typing import Any

import numpy as np

from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import DecreasingInDistance, Leaf, Node
from kcore._graph.terms import CAPPED, HINGE_PRODUCT
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import AT_LEAST_ONE, POSITIVE, Integer, Number, PerFeature
from kcore._kernel.properties import PSD, UNIT, UNKNOWN, Traits
from kcore._prepare.support import Support
from kcore._system import HAS_LONG_DOUBLE
from kcore.kernels.vector import VectorKernel, is_uniform, region_on


class _WithRadius(VectorKernel):
    radius = PerFeature(POSITIVE, default=1, is_learned=True).in_length()

    def _inverse_radii(self, vectors: Vectors, radius: Coefficient | None = None) -> Coefficient:
        return reciprocals(radius or Coefficient(self._per_feature("radius", vectors)), vectors.is_single)


def reciprocals(radius: Coefficient, is_single: bool = False) -> Coefficient:
    """Return 1 / radius, rounded up in the data's type, so that a point on the boundary scores exactly 0."""
    return radius.map(_reciprocals_above, is_single, exponents=(1 / radius).exponents)


def _reciprocals_above(radius: Any, is_single: bool) -> Any:
    if isinstance(radius, float):
        return reciprocal_above(radius, is_single)
    return np.array([reciprocal_above(value, is_single) for value in radius])


def reciprocal_above(value: float, is_single: bool = False) -> float:
    """Return 1 / value, rounded up to a float64, or to a float32 if `is_single` and it is well within range."""
    kind = np.float32 if is_single and 1e-30 < value < 1e30 else np.float64
    inverse = kind(1 / value)
    (a, b), (c, d) = inverse.as_integer_ratio(), float(value).as_integer_ratio()
    is_below = a * c < b * d  # whether inverse * value < 1, without rounding
    return float(np.nextafter(inverse, kind(np.inf)) if is_below else inverse)


class _InBall(_WithRadius):
    """The base of kernels that are a function of s = |(x - y) / radius|, and are 0 for s >= 1."""

    _takes_sparse = True

    def _falloff(self, vectors: Vectors) -> Any:
        return self._inverse_radii(vectors).value

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        vectors = inputs.vectors()
        return super()._support(inputs, threshold) or Support((region_on(inputs, vectors, self._falloff(vectors)),))

    def _traits_if(self, is_psd: bool, caveat: str) -> Traits:
        return Traits(PSD if is_psd else UNKNOWN, UNIT, True, is_uniform(self.radius), is_compact=True, caveat=caveat)

    def _formula(self, vectors: Vectors, radius: Coefficient) -> Node:
        squared, scale = vectors.squared_distance(self._inverse_radii(vectors, radius))
        distance = ops.sqrt(replace(squared, is_exact=True))
        value = ops.multiply_within(*_profile(distance, scale, *self._factors(vectors.n_features)), 0, 1)
        return DecreasingInDistance(value, ops.affine(distance, scale), is_monotone=True)

    def _factors(self, n_features: int) -> tuple[float, list[float]]:
        """Return the exponent and the coefficients that write the kernel as max(1 - s, 0)^exponent p(s)."""
        raise NotImplementedError


def _profile(distance: Node, scale: Coefficient, exponent: float, coefficients: Any) -> tuple[Node, Node]:
    """Return the kernel's two factors: max(1 - s, 0)^exponent, and the polynomial in s = scale * distance."""
    # Far outside the support, high powers of s could overflow. Without long double, so could s itself.
    s, may_overflow = ops.affine(distance, scale), len(coefficients) > (2 if HAS_LONG_DOUBLE else 1)
    polynomial = ops.polynomial(ops.clip(s, 0, 1) if may_overflow else s, coefficients)
    return _ramp_power(distance, scale, exponent), polynomial


def _ramp_power(distance: Node, scale: Coefficient, exponent: float) -> Node:
    """Return max(1 - s, 0)^exponent, with s = scale * distance."""
    ramp = ops.ramp(distance, scale)
    if exponent <= 8 and exponent % 1 == 0:
        return ops.power(ramp, exponent)
    if exponent <= 8 and exponent % 1 == 0.5:
        return ops.multiply(ops.power(ramp, exponent - 0.5), ops.sqrt(ramp))
    # Forming 1 - s first would round it, and the power would magnify that.
    return ops.exp(ops.log1p(ops.clip(ops.affine(distance, scale), 0, 1), -1), exponent)


class Triangular(_InBall):
    """The triangular kernel, `k(x, y) = max(1 - |(x - y) / radius|, 0)`.

    It is positive definite for one feature only. For any number of features, use `Askey` or `Wendland`.

    Parameters
    ----------
    radius : float or array
        The distance at which the kernel reaches 0: one number, or one per feature.

    Examples
    --------
    >>> Triangular(4)([[0]], [[1], [4]])
    array([[0.75, 0.  ]])
    """

    def _traits(self, n_features: int | None) -> Traits:
        caveat = "it is positive semi-definite on one feature only; for more features, use Askey or Wendland"
        return self._traits_if(n_features == 1, caveat)

    def _factors(self, n_features: int) -> tuple[float, list[float]]:
        return 1, [1]


class Askey(_InBall):
    """Askey's compactly supported kernel, `k(x, y) = max(1 - |(x - y) / radius|, 0)^nu`.

    Parameters
    ----------
    radius : float or array
        The distance at which the kernel reaches 0: one number, or one per feature.
    nu : float, optional
        The exponent, at least 1. The kernel is positive definite if `nu >= (n_features + 1) / 2`, and the default is
        that bound.

    Examples
    --------
    >>> Askey(2)([[0, 0, 0]], [[1, 0, 0]])
    array([[0.25]])
    """

    nu = Number(AT_LEAST_ONE, default=None)

    def _traits(self, n_features: int | None) -> Traits:
        is_psd = self.nu is None or (n_features is not None and self.nu >= (n_features + 1) / 2)
        return self._traits_if(is_psd, "it needs nu >= (n_features + 1) / 2")

    def _factors(self, n_features: int) -> tuple[float, list[float]]:
        return (n_features + 1) / 2 if self.nu is None else float(self.nu), [1]


class Wendland(_InBall):
    """Wendland's compactly supported kernel, `k(x, y) = max(1 - s, 0)^(l + order) p(s)`.

    Here `s = |(x - y) / radius|` and `l = dim // 2 + order + 1`. p is Wendland's polynomial of degree `order`, scaled
    so that `p(0) = 1`. For order 1 it is `(l + 1) s + 1`.

    Parameters
    ----------
    radius : float or array
        The distance at which the kernel reaches 0: one number, or one per feature.
    order : int
        The smoothness, from 0 to 3. The kernel has `2 * order` continuous derivatives.
    dim : int, optional
        The kernel is positive definite on up to this many features. The default is the data's number of features.

    Examples
    --------
    >>> Wendland(1, order=2)([[0.0]], [[0.5]]) * 64
    array([[11.]])
    """

    order = Integer(0, 3, default=1)
    dim = Integer(1, 10**9, default=None)

    def _traits(self, n_features: int | None) -> Traits:
        is_psd = self.dim is None or (n_features is not None and n_features <= self.dim)
        return self._traits_if(is_psd, "it needs dim >= n_features")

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
    """The mean of one triangular kernel per feature, `k(x, y) = mean_i max(1 - |x_i - y_i| / radius_i, 0)`.

    It is non-zero if any feature is within its radius, so its support is compact only when there is one feature.

    Parameters
    ----------
    radius : float or array
        The difference at which a feature's term reaches 0: one number, or one per feature.

    Examples
    --------
    >>> Truncated(2)([[0, 0]], [[1, 50]])
    array([[0.25]])
    """

    def _traits(self, n_features: int | None) -> Traits:
        return Traits(PSD, UNIT, is_stationary=True, is_compact=n_features == 1)

    def _formula(self, vectors: Vectors, radius: Coefficient) -> Node:
        per_feature = reciprocal_above(vectors.n_features, vectors.is_single)
        value = ops.ramp(self._capped_differences(vectors, radius), per_feature)
        return DecreasingInDistance(value, vectors.scaled_distance(1 / radius), is_monotone=False)

    def _capped_differences(self, vectors: Vectors, radius: Coefficient) -> Leaf:
        # A feature at or past its radius adds at least 1, so a pair with no close feature scores exactly 0.
        caps = radius * (1 + 2.0**-23) if vectors.is_single else radius
        return vectors.leaf(CAPPED, self._inverse_radii(vectors, radius), second_weights=caps)

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        vectors = inputs.vectors()
        if vectors.is_sparse:
            return Support((region_on(inputs, vectors, 1.0),))  # sparse input is scanned, whatever the region
        leaf = self._capped_differences(vectors, Coefficient(self._per_feature("radius", vectors)))
        scales, features = self._inverse_radii(vectors), range(vectors.n_features)
        regions = (region_on(inputs, vectors.column(i), scales[i].value, feature_of=leaf) for i in features)
        return Support(tuple(regions), is_tight=threshold == 0)


class TruncatedProduct(_WithRadius):
    """The product of one triangular kernel per feature, `k(x, y) = prod_i max(1 - |x_i - y_i| / radius_i, 0)`.

    It is 0 if any feature differs by its radius or more.

    Parameters
    ----------
    radius : float or array
        The difference at which a feature's factor reaches 0: one number, or one per feature.

    Examples
    --------
    >>> TruncatedProduct(2)([[0, 0]], [[1, 1], [1, 50]])
    array([[0.25, 0.  ]])
    """

    _TRAITS = Traits(PSD, UNIT, is_stationary=True, is_compact=True)

    def _formula(self, vectors: Vectors, radius: Coefficient) -> Node:
        value = vectors.leaf(HINGE_PRODUCT, self._inverse_radii(vectors, radius))
        return DecreasingInDistance(value, vectors.scaled_distance(1 / radius), is_monotone=False)

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        vectors = inputs.vectors()
        box = region_on(inputs, vectors, self._inverse_radii(vectors).value, is_box=True)
        return Support((box,), is_tight=threshold == 0)
