"""A kernel of sklearn.gaussian_process that has no translation, as a part of one of kcore's."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from kcore._graph.nodes import Block, Evaluator, Index, Node
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Flag, Parameter, PerFeature
from kcore._kernel.properties import PSD, Traits
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair
from kcore.kernels.base import Kernel


class InPython(Kernel):
    """The wrapped kernel computes its own values and derivatives."""

    kernel = Parameter()
    #: Those of the wrapped kernel's hyperparameters that are in theta.
    values = PerFeature(POSITIVE, default=None, is_learned=True).in_length(None)
    is_white = Flag(default=False)
    _TRAITS = Traits(PSD)

    def __repr__(self) -> str:
        return repr(self.kernel)

    def _build(self, inputs: Inputs) -> Node:
        values = None if self.values is None else inputs.coefficient(self, "values").recipe
        reads = inputs.encoded(_Rows, self.kernel, values)
        bind = partial(_bind, inputs.is_one_sample, self.is_white)
        changes = [(index, Block(partial(bind, own), reads)) for own, index in enumerate(inputs.theta_indices(self))]
        return Block(partial(bind, None), reads, changes)


class _Rows:
    def __init__(self, sample: Sample, kernel: Any, values: np.ndarray | None) -> None:
        if values is not None and not np.array_equal(values, np.exp(kernel.theta)):
            kernel = kernel.clone_with_theta(np.log(values))
        self.data, self.kernel, self.numbers = sample.data, kernel, np.arange(len(sample))
        #: scikit-learn's kernels give all derivatives at once, and only for a square matrix.
        self.derivatives = lru_cache(1)(lambda rows: kernel(sample.data[list(rows)], eval_gradient=True)[1])


def _bind(is_one_sample: bool, is_white: bool, index: int | None, pair: Pair, x: _Rows, y: _Rows) -> Evaluator:
    def rectangle(rows: Index, columns: Index) -> np.ndarray:
        down, across = x.numbers[rows], y.numbers[columns]
        if index is not None:
            both, places = np.append(down, across), np.arange(len(down) + len(across))
            if is_one_sample:  # otherwise a row meets a copy of itself, and so has no noise
                both, places = np.unique(both, return_inverse=True)
            return x.derivatives(tuple(both.tolist()))[places[: len(down), None], places[len(down) :], index]
        if is_one_sample and is_white:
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
