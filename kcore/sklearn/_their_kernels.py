"""Translating the kernels of sklearn.gaussian_process into kcore's."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from kcore._graph.nodes import Block, Evaluator, Index, Node
from kcore._kernel.calls import parts_of
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Parameter, PerFeature
from kcore._kernel.properties import PSD, Traits
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair
from kcore.kernels.base import Kernel
from kcore.kernels.constant import Constant, White
from kcore.kernels.dot_product import Linear
from kcore.kernels.exponential import Periodic
from kcore.kernels.matern import Matern
from kcore.kernels.radial import RationalQuadratic


def translated(kernel: Any, n_features: int | None) -> Kernel:
    """The equivalent kcore kernel, whose theta is linear in the given kernel's.

    Types must match exactly, because a subclass may compute something else.
    """
    kind = type(kernel)
    if isinstance(kernel, Kernel):
        return kernel
    if kind in (theirs.Sum, theirs.Product):
        first, second = (translated(part, n_features) for part in (kernel.k1, kernel.k2))
        return first + second if kind is theirs.Sum else first * second
    if kind is theirs.Exponentiation and kernel.exponent in range(1, 100):
        return translated(kernel.kernel, n_features) ** int(kernel.exponent)
    if kind is theirs.ConstantKernel:
        return Constant(_numbers(kernel.constant_value))
    if kind is theirs.WhiteKernel and np.size(kernel.noise_level) == 1:
        return White(_numbers(kernel.noise_level))
    if kind is theirs.DotProduct:
        return Constant(_numbers(kernel.sigma_0) ** 2) + Linear()
    if kind in (theirs.RBF, theirs.Matern):
        return Matern(nu=getattr(kernel, "nu", np.inf), length_scale=_finite(_numbers(kernel.length_scale)))
    if kind is theirs.RationalQuadratic and np.size(kernel.length_scale) == 1:
        alpha = _numbers(kernel.alpha)
        return RationalQuadratic(a=2 * alpha * _numbers(kernel.length_scale) ** 2, alpha=alpha)
    if kind is theirs.ExpSineSquared and n_features == 1:
        return Periodic(_numbers(kernel.periodicity), length_scale=_numbers(kernel.length_scale))
    return _InPython(kernel, values=np.exp(kernel.theta) if kernel.n_dims else None)


def runs_in_python(kernel: Kernel) -> bool:
    """Whether scikit-learn computes some part of this translation."""
    return any(isinstance(part, _InPython) for part in parts_of(kernel).values())


def jacobian(kernel: Any, n_features: int | None) -> np.ndarray:
    """The Jacobian of the translation's theta with respect to the kernel's own. Its entries are whole numbers."""
    if isinstance(kernel, Kernel):
        return np.eye(kernel.n_dims)
    origin = np.zeros(kernel.n_dims)
    first, *others = (
        translated(kernel.clone_with_theta(theta) if len(theta) else kernel, n_features).theta
        for theta in (origin, *-np.eye(len(origin)))
    )
    return np.reshape([first - other for other in others], (len(others), len(first))).T.round()


def _numbers(value: Any) -> Any:
    return float(np.ravel(value)[0]) if np.size(value) == 1 else np.ravel(value).astype(np.float64)


def _finite(length_scale: Any) -> Any:
    """An infinite length scale leaves its feature out. So does this one, for any data below 1e30."""
    return np.where(np.isposinf(length_scale), 1e45, length_scale)[()]


class _InPython(Kernel):
    """Wraps any other scikit-learn kernel, which computes its own values and derivatives."""

    kernel = Parameter()
    #: These values only give the wrapped kernel's hyperparameters a place in theta.
    values = PerFeature(POSITIVE, default=None, is_learned=True).in_length(None)

    def __repr__(self) -> str:
        return repr(self.kernel)

    def _traits(self, n_features: int | None) -> Traits:
        return Traits(PSD)

    def _build(self, inputs: Inputs) -> Node:
        reads, bind = inputs.encoded(_Rows, self.kernel), partial(_bind, inputs.is_one_sample)
        changes = [(slot, Block(partial(bind, own), reads)) for own, slot in enumerate(inputs.theta_indices(self))]
        return Block(partial(bind, None), reads, changes)


class _Rows:
    def __init__(self, sample: Sample, kernel: Any) -> None:
        self.data, self.kernel, self.numbers = sample.data, kernel, np.arange(len(sample))
        #: scikit-learn's kernels give all derivatives at once, and only for a square matrix.
        self.derivatives = lru_cache(1)(lambda rows: kernel(sample.data[list(rows)], eval_gradient=True)[1])


def _bind(is_one_sample: bool, slot: int | None, pair: Pair, x: _Rows, y: _Rows) -> Evaluator:
    def rectangle(rows: Index, columns: Index) -> np.ndarray:
        down, across = x.numbers[rows], y.numbers[columns]
        if slot is not None:
            both, places = np.unique(np.append(down, across), return_inverse=True)
            return x.derivatives(tuple(both.tolist()))[places[: len(down), None], places[len(down) :], slot]
        if is_one_sample and type(x.kernel) is theirs.WhiteKernel:
            return (down[:, None] == across) * _noise_levels(x)[across]
        if is_one_sample and np.array_equal(down, across):
            return x.kernel(x.data[down])
        return x.kernel(x.data[down], y.data[across])

    return Evaluator(rectangle)


def _noise_levels(rows: _Rows) -> np.ndarray:
    levels = np.ravel(rows.kernel.noise_level)
    if len(levels) != len(rows.numbers):
        raise ValueError(
            f"WhiteKernel has {len(levels)} noise levels, but X has {len(rows.numbers)} rows. To predict the "
            "variances of other rows, give the training rows' levels as alpha instead."
        )
    return levels
