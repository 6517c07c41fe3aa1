"""Gradients without the n x n x p array."""

import math
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from kcore._core.codes import Source
from kcore._graph import ops
from kcore._graph.nodes import Block, Evaluator, Node
from kcore._graph.pullbacks import NoDerivative, in_sample
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.calls import Call, parts_on_objects
from kcore._kernel.parametrized import as_part
from kcore._prepare.numbers import array_points, as_array, as_csr
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Side
from kcore._run import contraction
from kcore._run.plan import Plan
from kcore._warnings import warn
from kcore.kernels.base import Kernel

# A sparse W is visited entry by entry below this density: the first for compiled kernels, the second for Python's.
_SPARSE_DENSITY = (0.1, 0.02)
_WIDE = 64  # with fewer features, transposing W takes longer than computing the other half of k(X)
_SIDES = {"X": Source.X_ROW, "Y": Source.Y_ROW}


def contract_gradient(
    kernel: Kernel, W: Any, X: Any, Y: Any = None, *, wrt: Literal["theta", "X", "Y"] = "theta"
) -> Any:
    """Compute the gradient of `sum_ij W_ij k(x_i, y_j)` with respect to `kernel.theta`, X or Y.

    By the chain rule, this is the gradient of any loss whose derivative with respect to the kernel matrix is W. The
    derivatives of the matrix's entries are never stored.

    Parameters
    ----------
    kernel : Kernel
        The kernel k.
    W : dense or sparse matrix of shape (len(X), len(Y))
        The weight of each pair. If W is sparse, the time grows with its number of stored entries.
    X, Y : any input of the kernel
        The rows to compare. Without Y, the matrix is the Gram matrix of X.
    wrt : {"theta", "X", "Y"}
        What to differentiate with respect to. Only kernels on vectors, and combinations of them, have a gradient in the
        points. Without Y, "X" moves the rows in both arguments. At a kink the slope is the mean of those on its two
        sides, so it is 0 at equal points. It is also 0 on the edge of a compact support, and where a root's slope would
        be infinite.

    Returns
    -------
    ndarray
        The gradient, with the shape of `kernel.theta`, X or Y. For an argument that is a tuple, it is a tuple too. Sums
        are in float64, and a gradient in the points is then rounded to the type of the kernel's matrix.

    Examples
    --------
    >>> from kcore import RBF
    >>> contract_gradient(RBF(1), [[0, 1], [0, 0]], [[0], [1]]).round(6)
    array([-0.367879])
    >>> contract_gradient(RBF(1), [[0, 1], [0, 0]], [[0], [1]], wrt="X").round(6)
    array([[ 0.735759],
           [-0.735759]])
    """
    if not isinstance(wrt, str) or wrt not in ("theta", *_SIDES):
        raise ValueError(f"wrt must be 'theta', 'X' or 'Y', not {wrt!r}")
    if wrt == "Y" and Y is None:
        raise ValueError("wrt='Y' needs Y. Without it, wrt='X' moves the rows in both arguments.")
    return gradients(as_part("kernel", kernel), W, X, Y, wanted=[wrt])[wrt]


class Outer(NamedTuple):
    """The weights ``left @ right.T``, which are never stored."""

    left: np.ndarray
    right: np.ndarray

    @staticmethod
    def of(left: np.ndarray, right: np.ndarray) -> "Outer":
        """From two vectors, or two matrices."""
        return Outer(*(np.asarray(each if each.ndim == 2 else each[:, None], np.float64) for each in (left, right)))


def gradients(
    kernel: Kernel, W: Any, X: Any, Y: Any = None, *, wanted: Collection[str], checks_weights: bool = True
) -> dict[str, Any]:
    """The gradients in `wanted`, by name: "theta", "X" or "Y". One pass serves both theta and the first argument."""
    moving = [name for name in _SIDES if name in wanted]
    if moving and (parts := parts_on_objects(kernel)):
        raise _no_derivative(type(parts[0]).__name__)
    call = Call.of(kernel, X, Y)
    plan = call.plan(with_theta="theta" in wanted, with_points=bool(moving))
    weights: Any = W if isinstance(W, Outer) else _checked(W, plan.shape)
    is_sparse = sparse.issparse(weights) and weights.nnz < _SPARSE_DENSITY[bool(plan.window)] * math.prod(plan.shape)
    found: dict[str, Any] = {}
    try:
        for name in moving or ["theta"]:
            n_slots = kernel.n_dims if "theta" in wanted and "theta" not in found else 0
            if "theta" in found:  # the second pass needn't compute theta's gradient again
                plan = call.plan(with_points=True)
            gradient = (_over_entries if is_sparse else _over_all_pairs)(plan, weights, n_slots, _SIDES.get(name))
            if checks_weights and not gradient.has_finite_weights:
                array_points("W", weights)  # raises an error that locates the bad weight
            if "theta" in wanted:
                found.setdefault("theta", gradient.theta)
            if moving:
                found[name] = _in_argument(plan.pair.x if name == "X" else plan.pair.y, gradient.points, plan.dtype)
    except NoDerivative:
        raise _no_derivative(f"On this input, {kernel!r}") from None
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


def _over_entries(plan: Plan, W: Any, n_slots: int, side: Source | None) -> contraction.Gradient:
    entries, theta = array_points("W", W).values, np.zeros(0)
    if n_slots:
        theta = contraction.over_entries(Plan(plan.graph.with_gradient(range(n_slots)), plan.pair), entries)[1:]
    sides = () if side is None else tuple(_SIDES.values()) if plan.pair.is_one_sample else (side,)
    return contraction.Gradient(theta, contraction.points_over_entries(plan, entries, sides) if sides else {})


def _over_all_pairs(plan: Plan, W: Any, n_slots: int, side: Source | None) -> contraction.Gradient:
    if side is None and not plan.window and sum(x.n_features for _, x, _ in plan.leaves()) < _WIDE:
        plan = plan.but(symmetric=False)
    # Only the symmetric part of W counts in k(X). The gradient in theta then needs only half of the matrix,
    # and the gradient in the points is twice the derivative in the first argument.
    is_symmetrised = plan.symmetric if side is None else plan.pair.is_one_sample
    weights = _as_node(W, is_transposed=False)
    if is_symmetrised:
        weights = ops.add(weights, _as_node(W, is_transposed=True), 0.5, 0.5)
    gradient = contraction.weighted_gradient(plan, weights, n_slots, side)
    if is_symmetrised:
        return gradient._replace(points={encoding: 2 * half for encoding, half in gradient.points.items()})
    return gradient


def _as_node(W: Any, is_transposed: bool) -> Node:
    if isinstance(W, Outer):
        left, right = map(Points, W[::-1] if is_transposed else W)
        return Vectors(left, right, left.n_features).leaf(DOT) if left.n_features else ops.constant(0)
    if type(W) is np.ndarray and W.dtype in (np.float32, np.float64) and W.flags.aligned:
        return Block(lambda pair: W.T if is_transposed else W)

    def read(rows: Any, columns: Any) -> np.ndarray:
        name = f"W[{rows.start}:{rows.stop}, {columns.start}:{columns.stop}]"
        return array_points(name, W[rows, columns]).dense()

    return Block(lambda pair: Evaluator((lambda rows, columns: read(columns, rows).T) if is_transposed else read))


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
    total = sum(parts, np.zeros((len(sample), sample.width))).astype(dtype, copy=False)
    if not np.isfinite(total).all():
        warn(f"the gradient in {sample.name} is not finite: it overflows {dtype}, or is undefined.", RuntimeWarning)
    return total
