"""Centred alignment: the cosine between the centred Gram matrix JKJ and the targets' own centred matrix."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from kcore._blas import serial_blas
from kcore._bound import FLAT, BoundKernel, read_rows
from kcore._kernel.parameters import NON_NEGATIVE, check_number
from kcore._kernel.parametrized import as_part
from kcore._kernel.parts import complete_fit, each_part
from kcore._learning.scales import Scales, with_gammas
from kcore._learning.search import Peak, Point, lbfgs, unclimbed_start
from kcore._learning.targets import Target, centered_targets
from kcore._matrix.centering import center_square, column_means
from kcore._matrix.reading import read_symmetric
from kcore._prepare.copies import copied
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.kernels.combinators.arithmetic import Sum


def alignment(K: Any, y: Any, *, target: Target = "auto") -> float:
    """Measure how well a Gram matrix fits the targets, by centred kernel alignment.

    The alignment is `<JKJ, Jyy'J> / (|JKJ| |Jyy'J|)`, where J is the centring matrix and the inner product and norms
    are Frobenius'.

    Parameters
    ----------
    K : dense or sparse matrix
        A symmetric Gram matrix, with one row per target.
    y : array
        Classes, which are one-hot encoded, or real values in one column or more.
    target : {"auto", "classes", "values"}
        How to read y. "auto" takes floats and decimals as values, and integers, booleans, text and categories as
        classes.

    Returns
    -------
    float
        The alignment, from -1 to 1.

    Examples
    --------
    >>> round(alignment([[1, 1, 0], [1, 1, 0], [0, 0, 1]], ["a", "a", "b"]), 12)
    1.0
    """
    matrix = read_symmetric(K, "K").values
    Z, peak = centered_targets(y, matrix.shape[0], target), abs(matrix).max()
    matrix = matrix / (peak or 1)
    if sparse.issparse(matrix):
        means, n = column_means(matrix), matrix.shape[0]
        norm = np.sqrt(max(0, matrix.power(2).sum() - 2 * n * means @ means + means.sum() ** 2))
        is_flat = norm <= 1e-7 * means.sum()  # a looser bound, because this formula suffers from cancellation
    else:
        matrix = center_square(matrix)
        norm = np.linalg.norm(matrix)
        is_flat = norm <= FLAT * len(matrix)
    if is_flat:
        raise ValueError("K is zero once centred, as a constant matrix is, so its alignment is undefined")
    return float(np.clip(np.sum(Z * (matrix @ Z)) / norm, -1, 1))


def learn_weights(kernels: Sequence[Kernel], X: Any, y: Any, *, target: Target = "auto") -> Kernel:
    """Find the non-negative combination of the kernels that aligns best with the targets.

    The method is that of Cortes, Mohri and Rostamizadeh (2012). No Gram matrix is stored.

    Parameters
    ----------
    kernels : list of Kernel
        The kernels to combine.
    X : any input of the kernels
        The training rows.
    y : array
        Classes or real values, as in `alignment`.
    target : {"auto", "classes", "values"}
        How to read y, as in `alignment`.

    Returns
    -------
    Kernel
        ``w1 * kernels[0] + w2 * kernels[1] + ...``, with weights of unit Euclidean norm. A kernel whose weight is 0
        stays in the sum.
    """
    if not np.iterable(kernels):
        raise TypeError(f"kernels must be a list of kernels, not {kernels!r}")
    parts = [as_part("each of kernels", kernel) for kernel in kernels]
    if not parts:
        raise ValueError("kernels must hold at least one kernel")
    bound = BoundKernel.of(Sum(*parts), X).computing(each_part) if len(parts) > 1 else BoundKernel.of(parts[0], X)
    products, flat = bound.centered_products(centered_targets(y, bound.shape[0], target))

    # Scale each kernel to unit norm, so that one with small values isn't mistaken for rounding error.
    norms = np.sqrt(np.diagonal(products)[:-1])
    scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > flat)
    eigenvalues, eigenvectors = linalg.eigh(products[:-1, :-1] * scales * scales[:, None])
    kept = eigenvalues > FLAT * len(parts)
    roots, basis, weights = np.sqrt(eigenvalues[kept]), eigenvectors[:, kept].T, np.zeros(len(parts))
    if kept.any():
        weights = optimize.nnls(roots[:, None] * basis, basis @ (products[-1, :-1] * scales) / roots)[0]
    if weights.max() <= FLAT:
        raise ValueError("none of the kernels aligns with y")
    weights *= scales
    terms = [weight * part for weight, part in zip((weights / linalg.norm(weights)).tolist(), parts, strict=True)]
    return complete_fit(copied(Sum(*terms) if len(terms) > 1 else terms[0]), bound.samples[0])


def learn_parameters(kernel: Kernel, X: Any, y: Any, *, target: Target = "auto", max_iter: int = 100) -> Kernel:
    """Tune a kernel's parameters to a local maximum of its alignment with the targets, by L-BFGS.

    It starts from the kernel's own values, and also from the distances in X, so X may be in any units. It stays within
    any bounds set by `with_bounds`. A gamma that is None is learned too. No Gram matrix is stored.

    Parameters
    ----------
    kernel : Kernel
        The starting point. To learn each feature's relevance, give a parameter one value per feature.
    X : any input of the kernel
        The training rows.
    y : array
        Classes or real values, as in `alignment`.
    target : {"auto", "classes", "values"}
        How to read y, as in `alignment`.
    max_iter : int
        The maximum number of L-BFGS steps. Reaching it gives a warning.

    Returns
    -------
    Kernel
        A copy of the kernel with the learned `theta`.
    """
    check_number("max_iter", max_iter, NON_NEGATIVE)
    sample = read_rows(as_part("kernel", kernel), "X", X)
    Z, tuned = centered_targets(y, len(sample), target), with_gammas(kernel, sample)
    bound = BoundKernel.of(tuned, sample, is_kept=True).in_float64()
    if not tuned.n_dims:
        raise ValueError(f"{kernel!r} has no parameter to learn; see its hyperparameters")

    def evaluate(theta: np.ndarray) -> Point:
        try:
            return Point(theta, bound.at(theta).alignment(Z, with_gradient=False)[0])
        except ValueError:  # such as a series that diverges there
            return Point(theta, -np.inf)

    def climb(start: np.ndarray) -> Peak:
        with serial_blas():  # L-BFGS would leave its threads spinning while the core needs the processors
            return lbfgs(lambda theta: bound.at(theta).alignment(Z, True), start, scales.bounds, 1e-8, max_iter)

    scales = Scales.of(tuned, sample)
    best = climb(tuned.theta)
    if (start := unclimbed_start(scales, evaluate, [best])) is not None:
        with suppress(ValueError):
            best = max(best, climb(start), key=lambda peak: peak.value)
    if best.n_iterations >= max_iter:
        warn(f"the alignment of {kernel!r} is still rising, at {best.value:.3g}. Raise max_iter.")
    elif not best.value:
        warn(f"{kernel!r} is constant on X wherever it was tried within its bounds, so it has no alignment.")
    return complete_fit(copied(tuned).clone_with_theta(best.theta), sample)
