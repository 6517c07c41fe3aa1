"""The gradient of a weighted sum of the kernel's values, in theta and in the points."""

import math
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._graph import ops
from kcore._graph.codes import Source
from kcore._graph.encodings import Encoding, variable
from kcore._graph.nodes import Evaluator, Node
from kcore._graph.pullbacks import NoDerivative, in_sample
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.parts import parts_of
from kcore._prepare.numbers import array_points, as_array, as_csr
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Side
from kcore._run import contraction
from kcore._run.plan import Plan
from kcore._warnings import warn

if TYPE_CHECKING:
    from kcore._bound.kernel import BoundKernel

# A sparse W is visited entry by entry below this density: the first for compiled kernels, the second for Python's.
_SPARSE_DENSITY = (0.1, 0.02)
_WIDE = 64  # with fewer features, transposing W takes longer than computing the other half of k(X)
_SIDES = {"X": Source.X_ROW, "Y": Source.Y_ROW}
_LEFT, _RIGHT = Encoding(variable, "left"), Encoding(variable, "right")


class Outer(NamedTuple):
    """The weights ``left @ right.T``, which are never stored."""

    left: np.ndarray
    right: np.ndarray

    @staticmethod
    def of(left: np.ndarray, right: np.ndarray) -> "Outer":
        """From two vectors, or two matrices."""
        return Outer(*(np.asarray(each if each.ndim == 2 else each[:, None], np.float64) for each in (left, right)))


def in_theta(plan: Plan, W: np.ndarray, n_dims: int) -> np.ndarray:
    return contraction.weighted_gradient(plan, contraction.MATRIX, {contraction.WEIGHTS: W}, n_dims).theta


def contracted(bound: "BoundKernel", W: Any, wanted: Collection[str], checks_weights: bool) -> dict[str, Any]:
    """One pass serves both theta and the first argument."""
    moving, kernel = [name for name in _SIDES if name in wanted], bound._compiler.kernel
    if moving and (parts := [part for part in parts_of(kernel) if part._reads == "objects"]):
        raise _no_derivative(type(parts[0]).__name__)
    plan = bound._plan_for_derivatives("theta" in wanted, bool(moving))
    weights: Any = W if isinstance(W, Outer) else _checked(W, plan.shape)
    is_sparse = sparse.issparse(weights) and weights.nnz < _SPARSE_DENSITY[bool(plan.window)] * math.prod(plan.shape)
    found: dict[str, Any] = {}
    try:
        for name in moving or ["theta"]:
            n_dims = len(bound._compiler.theta) if "theta" in wanted and "theta" not in found else 0
            gradient = (_over_entries if is_sparse else _over_all_pairs)(plan, weights, n_dims, _SIDES.get(name))
            if checks_weights and not gradient.has_finite_weights:
                array_points("W", weights)  # raises an error that locates the bad weight
            if "theta" in wanted:
                found.setdefault("theta", gradient.theta)
            if moving:
                found[name] = _in_argument(plan.pair.x if name == "X" else plan.pair.y, gradient.points, plan.dtype)
    except NoDerivative:
        raise _no_derivative(f"On this input, {bound.kernel!r}") from None
    return found


def _no_derivative(subject: str) -> TypeError:
    return TypeError(
        f"{subject} has no derivative in the points. Kernels on vectors of numbers have one, and so do their "
        "expressions. For a function of your own, use Formula or Radial."
    )


def _checked(W: Any, shape: tuple[int, int]) -> Any:
    matrix: Any = as_csr(W) if sparse.issparse(W) else as_array("W", W)
    if matrix.shape != shape:
        raise ValueError(f"W must have the shape of the kernel matrix, {shape}, not {matrix.shape}")
    return matrix


def _over_entries(plan: Plan, W: Any, n_dims: int, side: Source | None) -> contraction.Contracted:
    entries, theta = array_points("W", W).values, np.zeros(0)
    if n_dims:
        theta = contraction.over_entries(plan.related(plan.graph.with_gradient(range(n_dims)), {}), entries)[1:]
    sides = () if side is None else tuple(_SIDES.values()) if plan.pair.is_one_sample else (side,)
    return contraction.Contracted(theta, contraction.points_over_entries(plan, entries, sides) if sides else {})


def _over_all_pairs(plan: Plan, W: Any, n_dims: int, side: Source | None) -> contraction.Contracted:
    if side is None and not plan.window and sum(x.n_features for _, x, _ in plan.leaves()) < _WIDE:
        plan = plan.without_symmetry()
    # Only the symmetric part of W counts in k(X). The gradient in theta then needs only half of the matrix,
    # and the gradient in the points is twice the derivative in the first argument.
    is_symmetrised = plan.symmetric if side is None else plan.pair.is_one_sample
    if isinstance(W, Outer):
        weights, variables = _outer(W.left.shape[1], is_symmetrised), {_LEFT: Points(W.left), _RIGHT: Points(W.right)}
    else:
        weights = contraction.SYMMETRIZED if is_symmetrised else contraction.MATRIX
        variables = dict(zip((contraction.WEIGHTS, contraction.TRANSPOSED_WEIGHTS), _with_transpose(W), strict=True))
    gradient = contraction.weighted_gradient(plan, weights, variables, n_dims, side)
    if is_symmetrised:
        return gradient._replace(points={encoding: 2 * half for encoding, half in gradient.points.items()})
    return gradient


@lru_cache(16)
def _outer(rank: int, is_symmetrised: bool) -> Node:
    if not rank:
        return ops.constant(0)
    one, other = Vectors(_LEFT, _RIGHT, rank).leaf(DOT), Vectors(_RIGHT, _LEFT, rank).leaf(DOT)
    return ops.add(one, other, 0.5, 0.5) if is_symmetrised else one


def _with_transpose(W: Any) -> tuple[Any, Any]:
    """W and its transpose, each as an array that the core can read, or else as an Evaluator."""
    if type(W) is np.ndarray and W.dtype in (np.float32, np.float64) and W.flags.aligned:
        return W, W.T

    def read(rows: Any, columns: Any) -> np.ndarray:
        name = f"W[{rows.start}:{rows.stop}, {columns.start}:{columns.stop}]"
        return array_points(name, W[rows, columns]).dense()

    return Evaluator(read), Evaluator(lambda rows, columns: read(columns, rows).T)


def _in_argument(side: Side, adjoints: contraction.Adjoints, dtype: np.dtype) -> Any:
    with np.errstate(all="ignore"):
        return _total(side.sample, in_sample(side.get, adjoints.items()), dtype)


def _total(sample: Sample, parts: list[Any], dtype: np.dtype) -> Any:
    """Sum the parts of a gradient. For a tuple of inputs, each part is a dict from a position to the part there."""
    if sample.parts is not None:
        members = enumerate(sample.parts)
        return tuple(_total(member, [part[i] for part in parts if i in part], dtype) for i, member in members)
    if sample.width is None:
        raise NoDerivative
    total = sum(parts, np.zeros((len(sample), sample.width))).astype(dtype)
    if not np.isfinite(total).all():
        warn(f"the gradient in {sample.name} is not finite: it overflows {dtype}, or is undefined.", RuntimeWarning)
    return total
