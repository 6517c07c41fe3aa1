"""Centring in feature space."""

from typing import Any

import numpy as np

from kcore._matrix.reading import read_rows, read_symmetric


def center(K: Any, *, train: Any = None) -> np.ndarray:
    """Centre a kernel matrix in feature space.

    The result is `J K J` with `J = I - 11'/n`, which is the Gram matrix of the features minus their mean.

    Parameters
    ----------
    K : matrix of shape (n, n), or (m, n) with `train`
        A symmetric matrix or, with `train`, the kernel between new rows and the training rows. The result is dense,
        so a sparse matrix of more than four million cells is refused.
    train : matrix of shape (n, n), optional
        The training matrix, before centring. The training rows' mean is the one subtracted, so no row of the result
        depends on the other new rows. It may be sparse, of any size.

    Returns
    -------
    ndarray
        The centred matrix, with the shape of `K`.

    Examples
    --------
    >>> import kcore as kc
    >>> K = [[1, 3], [3, 9]]  # the linear kernel on the points 1 and 3
    >>> kc.center(K)
    array([[ 1., -1.],
           [-1.,  1.]])
    >>> kc.center([[5, 15]], train=K)  # the point 5
    array([[-3.,  3.]])
    """
    if train is None:
        matrix = read_symmetric(K, "K")
        return center_square(matrix.dense()).astype(matrix.dtype, copy=False)
    known = read_symmetric(train, "train")
    new = read_rows(K, "K", width=known.values.shape[0], columns=known.columns)
    centred = center_rows(new.dense(), column_means(known.values))
    return centred.astype(np.result_type(new.dtype, known.dtype), copy=False)


def column_means(K: Any) -> np.ndarray:
    """The column means of a symmetric training matrix, dense or sparse. Centring needs nothing else from it."""
    # Row sums are the same by symmetry, and NumPy computes those pairwise, which is more accurate.
    return K.sum(axis=1, dtype=np.float64) / max(K.shape[0], 1)


def center_square(K: np.ndarray) -> np.ndarray:
    """J K J in float64, symmetric bit for bit if K is."""
    means = column_means(K)
    offsets = means - means.sum() / max(2 * len(means), 1)
    result = np.add.outer(offsets, offsets)
    return np.subtract(K, result, out=result)


def center_rows(rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """New rows, in float64, centred at the mean of the training matrix that has these `column_means`."""
    result = rows - means
    result -= result.sum(axis=1, keepdims=True) / max(len(means), 1)
    return result
