"""Plots of kernels, their matrices and variograms. This module needs matplotlib: `pip install 'kcore[plot]'`.

Each function draws on `ax`, or on a new figure, and returns the Axes.
"""

import re
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import linalg, sparse

from kcore._kernel.parameters import check_count
from kcore._matrix.reading import MatrixArgument, read, read_symmetric
from kcore._matrix.tolerances import verdict_tolerance
from kcore._prepare.cells import is_missing
from kcore._prepare.libraries import plain_list
from kcore._prepare.sample import Sample
from kcore._solvers.arguments import read_targets
from kcore._solvers.gaussian_process.variogram import lags_of, places_of

try:
    from matplotlib.axes import Axes
    from matplotlib.colors import CenteredNorm, LogNorm
    from matplotlib.ticker import MaxNLocator
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("kcore.plot needs matplotlib: pip install 'kcore[plot]'", name=error.name) from error

__all__ = ["gram", "profile", "sparsity", "spectrum", "variogram"]

# Show users' labels as plain text, even if they contain dollar signs.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_LABELS = 30


def gram(K: Any, *, labels: Iterable | None = None, ax: Axes | None = None) -> Axes:
    """Draw a heat map of K, with rows and columns grouped by label.

    Parameters
    ----------
    K : matrix, dense or sparse
        The kernel matrix. Above 1,000 rows or columns, each pixel shows the mean of a block.
    labels : iterable, optional
        One label for each row of a square `K`. Numbers come first, then text, then missing labels.
        The 30 largest groups are named and outlined.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The Axes that hold the plot.
    """
    values = _not_empty(read(K, "K")).values
    n, m = values.shape
    groups = {} if labels is None else _groups(labels, n, m)
    order = np.concatenate(list(groups.values())) if groups else None
    image = _block_means(values, 1000, order)

    ax = _axes(ax)
    signed = image.min() < -1e-5 * image.max()
    colors: dict[str, Any] = {"cmap": "RdBu_r", "norm": CenteredNorm()} if signed else {"cmap": "Reds"}
    ax.figure.colorbar(_show(ax, image, values.shape, **colors), ax=ax, label="kernel value")
    if groups:
        _mark_groups(ax, groups)
    return ax


def spectrum(K: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the eigenvalues of K in descending order, and mark those that fail `check_psd`.

    The scale is logarithmic on both sides of a shaded band, which holds the eigenvalues that are
    zero up to rounding.

    Parameters
    ----------
    K : symmetric matrix
        The Gram matrix. A sparse matrix of more than 2,000 rows is refused.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The Axes that hold the plot.
    """
    matrix = _not_empty(read_symmetric(K, "K"))
    values = linalg.eigvalsh(matrix.dense(), check_finite=False)[::-1]
    tol = verdict_tolerance(matrix.values, matrix.dtype)
    rank = np.arange(1, len(values) + 1)
    negative = values < -tol

    ax = _axes(ax)
    # The scale is linear up to the smallest eigenvalue above rounding error, so that no empty decades are drawn.
    linear = 10 ** np.floor(np.log10(abs(values)[abs(values) > tol].min())) if tol else 1.0
    ax.set_yscale("symlog", linthresh=linear)
    ax.yaxis.get_major_locator().set_params(numticks=9)  # type: ignore[call-arg]
    ax.axhspan(-tol, tol, color="0.8")
    ax.plot(rank[~negative], values[~negative], ".", label=f"{np.sum(~negative):,} non-negative")
    if negative.any():
        label = f"{np.sum(negative):,} negative, least {values[-1]:.3g}"
        ax.plot(rank[negative], values[negative], "v", color="tab:red", markersize=4, label=label)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(xlabel="rank", ylabel="eigenvalue")
    _legend(ax)
    return ax


def profile(
    kernel: Callable[[np.ndarray, np.ndarray], Any],
    *,
    span: tuple[float, float] = (-3.0, 3.0),
    origin: Any = 0.0,
    feature: int = 0,
    label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the kernel's value as one feature of a point varies.

    The curve is `k(o + t e, o)` against t, where o is `origin` and e is the unit vector along `feature`. Calls with the
    same `ax` overlay their curves.

    Parameters
    ----------
    kernel : callable
        A kernel, or any function that is called once as ``kernel(X, Y)`` on arrays.
    span : pair of floats
        The first and last t.
    origin : float or vector
        The point o. Its length is the number of features.
    feature : int
        The position of the feature that varies.
    label : object, optional
        The curve's name in the legend; by default the kernel's repr, or a function's name.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The Axes that hold the plot.
    """
    if not callable(kernel):
        raise TypeError(f"kernel must be callable as kernel(X, Y), got {type(kernel).__name__}.")
    if np.shape(span) != (2,) or not -np.inf < span[0] < span[1] < np.inf:
        raise ValueError(f"span must be two finite numbers in rising order, got {span!r}.")
    point = read(np.atleast_2d(origin), "origin").dense()
    if len(point) != 1:
        raise ValueError(f"origin must be one point, got shape {point.shape}.")
    if not isinstance(feature, Integral) or not -point.size <= feature < point.size:
        raise ValueError(f"feature must be a position among origin's {point.size}, got {feature!r}.")

    steps = np.linspace(*span, 601)
    X = np.repeat(point, len(steps), axis=0)
    X[:, feature] += steps
    values = np.asarray(kernel(X, point))
    if values.shape != (len(X), 1):
        raise ValueError(f"kernel(X, Y) must have shape {(len(X), 1)} here, got {values.shape}.")

    ax = _axes(ax)
    if label is None:
        label = _shortened(getattr(kernel, "__name__", None) or repr(kernel), 60)
    ax.plot(steps, values[:, 0], label=str(label))
    ax.set(xlabel="offset from the origin", ylabel="kernel value")
    _legend(ax)
    return ax


def sparsity(K: Any, *, ax: Axes | None = None) -> Axes:
    """Show where K has non-zero entries.

    Parameters
    ----------
    K : matrix, dense or sparse
        The kernel matrix. Above 250 rows or columns, each pixel shows the fraction of non-zeros in a block, and is
        blank only if there are none. The cost grows with the number of non-zeros.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The Axes that hold the plot.
    """
    pattern = _not_empty(read(K, "K")).values != 0
    n, m = pattern.shape
    count = int(pattern.sum())
    # Few enough pixels that a figure of the usual size drops none of them.
    fractions = np.ma.masked_equal(_block_means(pattern, 250), 0)

    ax = _axes(ax)
    if count and fractions.shape != pattern.shape:
        norm = LogNorm(min(fractions.min(), fractions.max() / 10), fractions.max())
        image = _show(ax, fractions, (n, m), cmap="viridis_r", norm=norm, interpolation="nearest")
        ax.figure.colorbar(image, ax=ax, label="fraction of non-zeros")
    else:
        _show(ax, fractions, (n, m), cmap="Greys", vmin=0, vmax=1, interpolation="nearest")
    ax.set_title(f"{count:,} non-zeros ({100 * count / (n * m):.3g}%)")
    return ax


def variogram(
    X: Any,
    y: Any,
    kernel: Any = None,
    *,
    bins: int | None = None,
    max_distance: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot half the mean squared difference of y against the distance between rows, and what a kernel expects of it.

    Beyond about two million pairs of rows, it takes a random sample of that many.

    Parameters
    ----------
    X : array or table
        The places. Distances are Euclidean. With a kcore kernel, they are taken in the columns that its stationary
        parts read, and are in kilometres under `on_sphere`.
    y : array of shape (len(X),)
        The values. For a model with a trend, give their differences from the trend.
    kernel : Kernel, optional
        Usually a Gaussian process's `kernel_`. After ``normalize_y=True``, multiply that by the variance of y.
    bins : int, optional
        The number of equal bins. By default there are 15, and the first is halved again while it has enough pairs.
    max_distance : float, optional
        Where the last bin ends. The default is the median distance between rows.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The Axes that hold the plot. The first of its new lines is the empirical variogram.
    """
    if kernel is not None and not (callable(kernel) and hasattr(kernel, "diag")):
        raise TypeError(f"kernel must be a kernel, such as a fitted model's kernel_, got {type(kernel).__name__}.")
    if max_distance is not None and not (isinstance(max_distance, Real) and 0 < float(max_distance) < np.inf):
        raise ValueError(f"max_distance must be a positive number, got {max_distance!r}.")
    places = places_of(sample := Sample("X", X), kernel)
    if len(places) < 2:
        raise ValueError(f"A variogram needs at least 2 rows, but X has {len(places)}.")
    values = read_targets(y, len(places))
    if values.size != len(places):
        raise ValueError(f"y must have one value for each row, got shape {values.shape}.")
    if not (lags := lags_of(places, None if bins is None else check_count("bins", bins), max_distance)):
        raise ValueError(f"Found no two rows of X within max_distance={max_distance!r} of each other.")
    expected = None if kernel is None else np.transpose([lag.under(kernel, sample) for lag in lags])

    ax = _axes(ax)
    ax.plot([lag.distances.mean() for lag in lags], [lag.semivariance(values) for lag in lags], "o", label="empirical")
    if expected is not None:
        ax.plot(*expected, label="kernel")
        _legend(ax)
    ax.update_datalim([(0, 0)])
    ax.set(xlabel="distance", ylabel="semivariance")
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # Imported here, so that a program that passes its own Axes never starts a backend.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _not_empty(matrix: MatrixArgument) -> MatrixArgument:
    if 0 in matrix.values.shape:
        raise ValueError(f"K is empty, with shape {matrix.values.shape}: there is nothing to draw.")
    return matrix


def _block_means(K: Any, pixels: int, order: np.ndarray | None = None) -> np.ndarray:
    """K[order][:, order], averaged down to at most `pixels` a side without being formed."""

    def averager(n: int) -> sparse.csr_array:
        size = min(n, pixels)
        block = np.arange(n) * size // n
        members = np.arange(n) if order is None else order
        return sparse.csr_array((1 / np.bincount(block)[block], (block, members)), shape=(size, n))

    means = averager(K.shape[0]) @ K @ averager(K.shape[1]).T
    return means.toarray() if sparse.issparse(means) else means


def _show(ax: Axes, image: np.ndarray, shape: tuple[int, int], **style: Any) -> Any:
    """Draw an image of a matrix, with the axes counting the matrix's own rows and columns."""
    n, m = shape
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    extent = -0.5, m - 0.5, n - 0.5, -0.5
    return ax.imshow(image, extent=extent, origin="upper", aspect="equal" if n == m else "auto", **style)


def _groups(labels: Any, n: int, m: int) -> dict[Any, list[int]]:
    """The rows of each label, in the order to draw them. None stands for every kind of missing label."""
    if n != m:
        raise ValueError(f"labels need a square K, got shape {(n, m)}.")
    if isinstance(labels, str) or not isinstance(labels, Iterable) or len(getattr(labels, "shape", [n])) != 1:
        raise TypeError("labels must be one-dimensional, with one label for each row of K.")
    # Not through an array, which would turn a mixed list into text.
    cells = plain_list(labels)
    if len(cells) != n:
        raise ValueError(f"There are {len(cells)} labels for the {n} rows of K.")
    groups: dict[Any, list[int]] = {}
    for row, cell in enumerate(cells):
        groups.setdefault(None if is_missing(cell) else cell, []).append(row)
    return {label: groups[label] for label in sorted(groups, key=_sort_key)}


def _sort_key(label: Any) -> tuple[int, Any]:
    if label is None:
        return 2, 0
    return (0, label) if isinstance(label, Real) else (1, str(label))


def _mark_groups(ax: Axes, groups: dict[Any, list[int]]) -> None:
    sizes = np.array([len(rows) for rows in groups.values()])
    ends = np.cumsum(sizes) - 0.5
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_LABELS])
    labels = list(groups)
    names = ["(missing)" if labels[i] is None else _shortened(str(labels[i]), 24) for i in shown]
    middles = (ends - sizes / 2)[shown]
    ax.set_xticks(middles, names, rotation=90 if sum(map(len, names)) > 30 else 0, **_PLAIN)
    ax.set_yticks(middles, names, **_PLAIN)
    for edge in np.union1d(ends[shown], (ends - sizes)[shown]):
        if -0.5 < edge < ends[-1]:
            ax.axhline(edge, color="0.2", linewidth=0.5)
            ax.axvline(edge, color="0.2", linewidth=0.5)


def _legend(ax: Axes) -> None:
    lines = [line for line in ax.lines if not re.fullmatch(r"_child\d+|_nolegend_", str(line.get_label()))]
    # The names go in afterwards, because matplotlib hides those that start with an underscore.
    legend = ax.legend(lines, ["name"] * len(lines), loc="best")
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), **_PLAIN)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
