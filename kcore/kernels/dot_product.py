"""Kernels of the dot product."""

import math
from typing import Any

import numpy as np
from scipy import linalg, sparse

from kcore._core.rows import scaled_to_unit
from kcore._graph import ops, precision
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import of_lead
from kcore._graph.nodes import Node
from kcore._graph.pullbacks import pulled_back_by
from kcore._graph.terms import DOT, SCALED, SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel.distances import DistanceParts
from kcore._kernel.features import log_choose, monomials, refuse_if_too_large
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import FINITE, POSITIVE, Integer, Number, Parameter, check_array
from kcore._kernel.properties import CPD, PSD, UNKNOWN, Interval, Traits
from kcore._prepare.points import Points, with_data
from kcore._threads import get_num_threads
from kcore.kernels.vector import VectorKernel, read_vectors


def _balanced(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scale A to a unit diagonal, so that the features' units cost no accuracy. Return it and the scales."""
    scales = np.sqrt(np.abs(np.diagonal(A)))
    scales[scales == 0] = 1
    return A / scales / scales[:, None], scales


class _Metric(Parameter):
    def check(self, subject: str, value: Any) -> None:
        A = check_array(subject, value)
        if A.size == 0 or A.shape not in (A.shape[:1], A.shape[:1] * 2) or A.ndim == 0:
            raise ValueError(f"{subject} must be a square matrix or a vector, not of shape {A.shape}")
        if A.ndim == 1:
            min_eigenvalue = A.min()
        else:
            rounding = 16 * len(A) * np.finfo(np.result_type(np.asarray(value), np.float32)).eps
            A = _balanced(A)[0]
            if np.abs(A - A.T).max() > rounding:
                raise ValueError(f"{subject} must be symmetric")
            min_eigenvalue = linalg.eigvalsh(A)[0] + rounding
        if min_eigenvalue < 0:
            raise ValueError(f"{subject} must be positive semi-definite, but it has a negative eigenvalue")


class Linear(VectorKernel):
    """The linear kernel, `k(x, y) = x' A y`. By default it is the plain dot product.

    Parameters
    ----------
    A : array, optional
        A positive semi-definite matrix, or a vector that holds the diagonal of one. The default is the identity.

    Examples
    --------
    >>> Linear([1, 10])([[1, 2]], [[3, 4]]).round(12)
    array([[83.]])
    """

    A = _Metric(default=None)
    _TRAITS = Traits(PSD)
    _takes_sparse = True

    def _formula(self, vectors: Vectors) -> Node:
        return self._in_feature_space(vectors).inner_product()

    def _squared_distance(self, inputs: Inputs) -> Node:
        """To avoid cancellation, take differences before applying A, or else first subtract a row of the data."""
        vectors = inputs.seen_by(self).vectors()
        if self.A is None:
            return vectors.distance(SQUARED)
        A, root = np.asarray(self.A, np.float64), self._root(vectors)
        if A.ndim == 1 or np.array_equal(A, np.diag(A.diagonal())):
            return vectors.distance(SCALED, root if A.ndim == 1 else np.sqrt(A.diagonal().clip(min=0)))
        if not vectors.is_sparse:
            vectors = vectors.through(_less_first_row, of_lead(vectors.x))
        return vectors.through(_mapped, root, is_sparse=False).distance(SQUARED)

    def features(self, X: Any) -> Any:
        side, vectors = read_vectors(self, X)
        return side.get(self._in_feature_space(vectors).x).values.astype(side.get(vectors.x).values.dtype)

    def _in_feature_space(self, vectors: Vectors) -> Vectors:
        return vectors if self.A is None else vectors.through(_mapped, self._root(vectors))

    def _root(self, vectors: Vectors) -> np.ndarray:
        """Return R with R R' = A. If A is a vector, return the diagonal of R."""
        A = np.asarray(self.A, dtype=np.float64)
        if len(A) != vectors.n_features:
            raise ValueError(f"Linear's A is for {len(A)} features but X has {vectors.n_features}")
        if A.ndim == 1:
            return np.sqrt(A)
        balanced, scales = _balanced(A)
        eigenvalues, eigenvectors = linalg.eigh(balanced, driver="evd")
        return scales[:, None] * eigenvectors * np.sqrt(eigenvalues.clip(0))


@pulled_back_by(lambda adjoint, points, root: adjoint @ root.T if root.ndim == 2 else adjoint * root)
def _mapped(points: Points, root: np.ndarray) -> Points:
    # Scaled values that would leave the range of float64 need a wider type.
    level = max(precision.DOUBLE, precision.for_magnitude(points.largest * float(abs(root).max())))
    values, root = points.values, root.astype(precision.DTYPES[level])
    if root.ndim == 2:
        return Points(values @ root)
    if points.is_sparse:
        return Points(
            sparse.csr_array((values.data * root[values.indices], values.indices, values.indptr), values.shape)
        )
    return Points(values * root)


def _less_first_row(points: Points, lead: Points) -> Points:
    dtype = precision.DTYPES[max(precision.DOUBLE, points.precision, lead.precision)]
    return Points(points.values - lead.values[:1].sum(axis=0, dtype=dtype))


class Polynomial(VectorKernel):
    """The polynomial kernel, `k(x, y) = (gamma x.y + coef0)^degree`, where `x.y` is the dot product.

    Parameters
    ----------
    degree : int
        The degree of the polynomial, at least 1.
    gamma : float, optional
        The factor on the dot product. The default is `1 / n_features`.
    coef0 : float
        The constant term. The kernel is positive semi-definite unless this is negative.

    Examples
    --------
    >>> Polynomial(2, gamma=1, coef0=0)([[1, 2]], [[3, 4]])
    array([[121.]])
    """

    degree = Integer(1, 10**6, default=3)
    gamma = Number(POSITIVE, default=None, is_learned=True).in_length(-2)
    coef0 = Number(FINITE, default=1, is_learned=True)
    _takes_sparse = True

    def _traits(self, n_features: int | None) -> Traits:
        return Traits(PSD if self.coef0 >= 0 else CPD if self.degree == 1 else UNKNOWN, caveat="its coef0 is negative")

    def _formula(self, vectors: Vectors, gamma: Coefficient, coef0: Coefficient) -> Node:
        return ops.power(ops.affine(vectors.inner_product(), gamma, coef0), self.degree)

    def _squared_distance(self, inputs: Inputs) -> Node:
        inputs = inputs.seen_by(self)
        base = DistanceParts.of(Linear(), inputs).affine(
            self._per_feature("gamma", inputs.vectors()), float(self.coef0)
        )
        return base.power(int(self.degree)).squared_distance

    def features(self, X: Any) -> np.ndarray:
        if self.coef0 < 0:
            raise ValueError(f"{self!r} has no real feature map, because its coef0 is negative")
        side, vectors = read_vectors(self, X)
        points = side.get(vectors.x)
        width, degree = vectors.n_features + int(self.coef0 > 0), int(self.degree)
        refuse_if_too_large(points.values, log_choose(width + degree - 1, degree), self)
        z = points.dense() * np.sqrt(np.float64(self._per_feature("gamma", vectors)))
        z = np.hstack([np.full((len(z), int(self.coef0 > 0)), math.sqrt(self.coef0)), z])
        return monomials(z, degree, repeats=True).astype(points.values.dtype, copy=False)


class Tanh(VectorKernel):
    """The sigmoid kernel, `k(x, y) = tanh(gamma x.y + coef0)`, where `x.y` is the dot product.

    It is widely used, but it is neither positive definite nor conditionally positive definite.

    Parameters
    ----------
    gamma : float, optional
        The factor on the dot product. The default is `1 / n_features`.
    coef0 : float
        The constant term.

    Examples
    --------
    >>> Tanh(1)([[0.0]]).round(4)
    array([[-0.7616]])
    """

    gamma = Number(POSITIVE, default=None, is_learned=True).in_length(-2)
    coef0 = Number(FINITE, default=-1, is_learned=True)
    _TRAITS = Traits(UNKNOWN, Interval(-1, 1), caveat="it is neither positive definite nor conditionally so")
    _takes_sparse = True

    def _formula(self, vectors: Vectors, gamma: Coefficient, coef0: Coefficient) -> Node:
        return ops.tanh(ops.affine(vectors.leaf(DOT), gamma, coef0))


def unit_rows(points: Points) -> Points:
    """Divide each row by its norm. Rows of zeros stay as they are."""
    rows = points.stored
    if not points.is_sparse:
        return Points(scaled_to_unit(rows, None, get_num_threads))
    return type(points)(with_data(rows, scaled_to_unit(rows.data, rows.indptr, get_num_threads)))
