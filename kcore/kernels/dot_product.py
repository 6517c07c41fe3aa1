"""Kernels of the dot product."""

import math
from typing import Any

import numpy as np
from scipy import linalg, sparse

from kcore._core.codes import Term
from kcore._inputs.pair import Pair
from kcore._plan import ops, precision
from kcore._plan.nodes import Node
from kcore._plan.vectors import Vectors
from kcore.kernels._features import log_choose, monomials, refuse_if_too_large
from kcore.kernels._parameters import FINITE, POSITIVE, Integer, Number, Parameter, check_array
from kcore.kernels._properties import Definiteness, Interval
from kcore.kernels._vector import VectorKernel


def _balanced(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A with a unit diagonal, and the scales taken out, so that features' units cost no accuracy."""
    scales = np.sqrt(np.abs(np.diagonal(A)))
    scales[scales == 0] = 1
    return A / scales / scales[:, None], scales


class _Metric(Parameter):
    def check(self, subject: str, value: Any) -> None:
        A = check_array(subject, value)
        if A.size == 0 or A.shape not in (A.shape[:1], A.shape[:1] * 2) or A.ndim == 0:
            raise ValueError(f"{subject} must be a square matrix or a vector, not of shape {A.shape}")
        if A.ndim == 1:
            least = A.min()
        else:
            rounding = 16 * len(A) * np.finfo(np.result_type(np.asarray(value), np.float32)).eps
            A = _balanced(A)[0]
            if np.abs(A - A.T).max() > rounding:
                raise ValueError(f"{subject} must be symmetric")
            least = linalg.eigvalsh(A)[0] + rounding
        if least < 0:
            raise ValueError(f"{subject} must be positive semi-definite, but it has a negative eigenvalue")


class Linear(VectorKernel):
    """k(x, y) = x'Ay.

    Parameters
    ----------
    A : array, optional
        A positive semi-definite matrix, or a vector for a diagonal one. The default is the identity.

    Examples
    --------
    >>> Linear([1, 10])([[1, 2]], [[3, 4]]).round(12)
    array([[83.]])
    """

    A = _Metric(default=None)

    def _takes_sparse(self) -> bool:
        return True

    def _formula(self, vectors: Vectors) -> Node:
        return self._in_feature_space(vectors).inner_product()

    def features(self, X: Any) -> Any:
        vectors = Pair.of(X, None).vectors()
        return self._in_feature_space(vectors).x.values.astype(vectors.x.values.dtype)

    def _in_feature_space(self, vectors: Vectors) -> Vectors:
        if self.A is None:
            return vectors
        root = self._root(vectors)
        # Scaled values that would leave the range of float64 need a wider type.
        largest = max(vectors.x.largest, vectors.y.largest) * float(abs(root).max())
        dtype = precision.DTYPES[max(precision.DOUBLE, precision.for_magnitude(largest))]
        return vectors.encoded(lambda values: _mapped(values, root, dtype))

    def _root(self, vectors: Vectors) -> np.ndarray:
        """R with RR' = A, or its diagonal."""
        A = np.asarray(self.A, dtype=np.float64)
        if len(A) != vectors.n_features:
            raise ValueError(f"Linear's A is for {len(A)} features but X has {vectors.n_features}")
        if A.ndim == 1:
            return np.sqrt(A)
        balanced, scales = _balanced(A)
        eigenvalues, eigenvectors = linalg.eigh(balanced, driver="evd")
        return scales[:, None] * eigenvectors * np.sqrt(eigenvalues.clip(0))


def _mapped(values: Any, root: np.ndarray, dtype: np.dtype) -> Any:
    if root.ndim == 2:
        return values @ root.astype(dtype)
    if sparse.issparse(values):
        return sparse.csr_array((values.data * root[values.indices], values.indices, values.indptr), values.shape)
    return values * root.astype(dtype)


class Polynomial(VectorKernel):
    """k(x, y) = (gamma x.y + coef0)^degree.

    Parameters
    ----------
    degree : int
    gamma : float, optional
        The default is 1 / n_features.
    coef0 : float
        The kernel is positive semi-definite unless this is negative.

    Examples
    --------
    >>> Polynomial(2, gamma=1, coef0=0)([[1, 2]], [[3, 4]])
    array([[121.]])
    """

    degree = Integer(1, 10**6, default=3)
    gamma = Number(POSITIVE, default=None, is_learned=True)
    coef0 = Number(FINITE, default=1, is_learned=True)

    _caveat = "its coef0 is negative"

    def _definiteness(self, n_features: int | None) -> Definiteness:
        if self.coef0 >= 0:
            return Definiteness.PSD
        return Definiteness.CPD if self.degree == 1 else Definiteness.UNKNOWN

    def _takes_sparse(self) -> bool:
        return True

    def _formula(self, vectors: Vectors) -> Node:
        base = ops.affine(vectors.inner_product(), self._per_feature("gamma", vectors), self.coef0)
        return ops.power(base, self.degree)

    def features(self, X: Any) -> np.ndarray:
        if self.coef0 < 0:
            raise ValueError(f"{self!r} has no real feature map, because its coef0 is negative")
        vectors = Pair.of(X, None).vectors()
        width, degree = vectors.n_features + int(self.coef0 > 0), int(self.degree)
        refuse_if_too_large(vectors.x.values, log_choose(width + degree - 1, degree), self)
        z = vectors.x.dense() * np.sqrt(np.float64(self._per_feature("gamma", vectors)))
        z = np.hstack([np.full((len(z), int(self.coef0 > 0)), math.sqrt(self.coef0)), z])
        return monomials(z, degree, repeats=True).astype(vectors.x.values.dtype, copy=False)

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        scaled = ops.affine(vectors.leaf(Term.DOT), self._per_feature("gamma", vectors))
        slope = ops.affine(ops.power(ops.affine(scaled, 1, self.coef0), float(self.degree) - 1), self.degree)
        return [ops.multiply(slope, scaled if name == "gamma" else ops.constant(self.coef0))]


class Tanh(VectorKernel):
    """k(x, y) = tanh(gamma x.y + coef0), the sigmoid kernel.

    It is neither positive definite nor conditionally so, though it is widely used.

    Parameters
    ----------
    gamma : float, optional
        The default is 1 / n_features.
    coef0 : float

    Examples
    --------
    >>> Tanh(1)([[0.0]]).round(4)
    array([[-0.7616]])
    """

    gamma = Number(POSITIVE, default=None, is_learned=True)
    coef0 = Number(FINITE, default=-1, is_learned=True)

    _values = Interval(-1, 1)
    _caveat = "it is neither positive definite nor conditionally so"

    def _definiteness(self, n_features: int | None) -> Definiteness:
        return Definiteness.UNKNOWN

    def _takes_sparse(self) -> bool:
        return True

    def _formula(self, vectors: Vectors) -> Node:
        return ops.tanh(ops.affine(vectors.leaf(Term.DOT), self._per_feature("gamma", vectors), self.coef0))

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        scaled = ops.affine(vectors.leaf(Term.DOT), self._per_feature("gamma", vectors))
        return [
            ops.multiply(ops.polynomial(value, [1, 0, -1]), scaled if name == "gamma" else ops.constant(self.coef0))
        ]
