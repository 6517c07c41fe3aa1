"""Gradients without the n x n x p array."""

from typing import Any, Literal

from kcore._bound import BoundKernel
from kcore._kernel.parameters import check_choice
from kcore._kernel.parametrized import as_part
from kcore.kernels.base import Kernel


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
    check_choice("wrt", wrt, ("theta", "X", "Y"))
    if wrt == "Y" and Y is None:
        raise ValueError("wrt='Y' needs Y. Without it, wrt='X' moves the rows in both arguments.")
    return BoundKernel.of(as_part("kernel", kernel), X, Y).contract(W, [wrt])[wrt]
