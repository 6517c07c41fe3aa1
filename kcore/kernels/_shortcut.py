"""Small matrices and queries, on plain arrays and frames, from a plan that was lowered before.

Lowering takes many times as long as a small matrix, and checking the input as long as a one-row query. Here a kernel
that is a formula on the rows as given is lowered once, and the core checks the rows as it reads them. Whatever is
unusual is left to the general route, with its wider types and its messages.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from kcore._core.dense import write_dense
from kcore._core.program import Program
from kcore._inputs.pair import Pair
from kcore._inputs.plain_frames import as_arrays, is_plain_frame
from kcore._plan import precision
from kcore._plan.expansion import is_large
from kcore._plan.nodes import Leaf
from kcore._sinks import dense

_MAX_FEATURES = 20_000  # a template may hold a weight for each


class _Template(NamedTuple):
    program: Program
    least: float
    most: float


def shortcut(kernel: Any, X: Any, Y: Any) -> np.ndarray | None:
    """``kernel(X, Y)``, or None if that takes the general route."""
    if Y is None:
        Y = X
    are_arrays = type(X) is type(Y) is np.ndarray
    if not (X.ndim == Y.ndim == 2 if are_arrays else is_plain_frame(X) and is_plain_frame(Y)):
        return None
    (n_rows, width), (n_columns, y_width) = X.shape, Y.shape
    if not (n_rows and n_columns and 0 < width == y_width <= _MAX_FEATURES) or is_large(n_rows, n_columns, width):
        return None
    if not are_arrays:
        X, Y = as_arrays(X, Y) or (None, None)
    if X is None or X.dtype != Y.dtype:
        return None
    kind: Any = type(kernel)
    try:
        template = _template(kind, width, X.dtype, *map(kernel.__dict__.get, kernel._parameters))
    except TypeError:  # unhashable
        template = _template_for_arrays(kind, width, X.dtype, kernel)
    if template is None:
        return None
    out = matrix = dense.allocate((n_rows, n_columns), X.dtype)
    if dense.is_better_transposed(n_rows, n_columns):
        X, Y, matrix = Y, X, out.T
    program = template.program.on(X, Y, template.least, template.most)
    return out if write_dense(program, [matrix], X is Y) and not program.saw_unusual else None


def _template_for_arrays(kind: Any, width: int, dtype: np.dtype, kernel: Any) -> _Template | None:
    """An array's owner can change it at any time, so the key is its present values."""
    values = []
    for name in kernel._parameters:
        array = np.asarray(getattr(kernel, name))
        if array.ndim > 1:
            return None
        values.append(tuple(array.tolist()) if array.ndim else array.item())
    return _template(kind, width, dtype, *values)


@lru_cache(maxsize=64)
def _template(kind: Any, width: int, dtype: np.dtype, *values: Any) -> _Template | None:
    if dtype not in precision.DTYPES[: precision.EXTENDED]:
        return None
    pair = Pair.of(np.empty((0, width), dtype), np.empty((0, width), dtype))
    kernel = object.__new__(kind)  # a subclass may have a constructor of its own
    kernel.__dict__.update(zip(kind._parameters, values, strict=True))
    plan, vectors = kernel._plan(pair), pair.vectors()
    leaves = [node for node in plan.nodes if isinstance(node, Leaf)]
    if plan.blocks or any(leaf.x is not vectors.x or leaf.y is not vectors.y for leaf in leaves):
        return None
    most = precision.LIMITS[precision.OF_TYPE_CHARACTER[dtype.char]]
    return _Template(plan.program(), 1 / most if any(leaf.keeps_small_values for leaf in leaves) else 0, most)
