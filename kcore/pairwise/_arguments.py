"""The arguments of scikit-learn's pairwise functions, read by its rules."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._prepare.cells import is_missing
from kcore._prepare.libraries import is_array_like, is_frame
from kcore._prepare.long_integers import EXACT_LIMIT, unrounded
from kcore._prepare.numbers import InputName, any_points, is_number
from kcore._prepare.sample import Sample
from kcore._prepare.tables import Frame, Table, as_table, without_stored_index
from kcore._threads import MAX_THREADS, get_num_threads, threads
from kcore._warnings import warn
from kcore.kernels.base import Kernel

_FIT_IN_FLOAT32 = {"float32", "float16", "bool", "boolean", "int8", "int16", "uint8", "uint16"}
#: X and Y, read once. The second is None if Y was left out, and is the first if Y is X.
Samples = tuple[Sample, Sample | None]


def _samples(X: Any, Y: Any) -> Samples:
    x = Sample.of("X", X)
    return x, None if Y is None else x if Y is X else Sample.of("Y", Y)


def by_position(X: Any, Y: Any) -> Samples:
    x, y = _samples(X, Y)
    if y is None or x.table is None or y.table is None or x.labels == y.labels:
        return x, y
    _warn_if_reordered(x.table, y.table)
    return _samples(*(unrounded(each.table, each.floats().values) for each in (x, y)))


def _warn_if_reordered(x: Table, y: Table) -> None:
    if x.keys() == y.keys() and list(x) != list(y):
        warn(
            "X and Y have the same column names in another order, but these functions match columns by position, "
            "as scikit-learn does. Reorder Y, or use a kernel class, which matches them by name."
        )


def read_pair(X: Any, Y: Any) -> Samples:
    """The arguments as scikit-learn reads them."""
    return by_position(*_converted(X, Y))


def read_with_missing(X: Any, Y: Any, takes_infinity: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """X and Y as dense arrays that may hold NaN. They are one object if Y is left out or is X."""
    x, other = _samples(*_converted(X, Y))
    y = x if other is None else other
    if x.table is not None and y.table is not None:
        _warn_if_reordered(x.table, y.table)
    arrays = []
    for sample in dict.fromkeys([x, y]):
        source = InputName(sample.name, sample.labels)
        data = sample.data if sample.table is not None else sample.grid()
        if sample.table is None and data.dtype == object:
            data = np.where(np.vectorize(is_missing, [bool])(data), np.nan, data)
        points = any_points(source, data, sample.table)
        if points.is_sparse:
            raise TypeError(f"{sample.name} is sparse, but this metric needs dense rows")
        if not takes_infinity and np.isinf(points.values).any():
            row, column, value = points.first_where(np.isinf)
            raise ValueError(
                f"{sample.name} has {value} at {source.at(row, column)}; only NaN can mark a missing value"
            )
        arrays.append(points.values)
    return arrays[0], arrays[-1]


def as_floats(X: Any, Y: Any) -> tuple[Any, Any]:
    """X and Y as checked dense or CSR arrays of one dtype and width. They are one object if Y is left out or is X."""
    return in_one_dtype(*read_pair(X, Y))


def for_differences(X: Any, Y: Any) -> tuple[Any, Any]:
    """Like `as_floats`, for a metric of x - y. Long integers stay integers, so that the engine can subtract them."""
    x, y = read_pair(X, Y)
    samples = [x] if y is None or y is x else [x, y]
    if max(each.floats().largest for each in samples) < EXACT_LIMIT:
        return in_one_dtype(x, y)
    arrays = [unrounded(each.data, each.floats().values) for each in samples]
    return arrays[0], arrays[-1]


def in_one_dtype(x: Sample, y: Sample | None) -> tuple[Any, Any]:
    left = x.points().values
    if y is None or y is x:
        return left, left
    right = y.matched_to(x).points().values
    dtype = np.result_type(left.dtype, right.dtype)
    return left.astype(dtype, copy=False), right.astype(dtype, copy=False)


def _converted(X: Any, Y: Any) -> tuple[Any, Any]:
    x, x_frame = _array_if_unusual(X)
    y, y_frame = (x, x_frame) if Y is X else _array_if_unusual(Y)
    if x_frame and y_frame and not (x is x_frame and y is y_frame):
        _warn_if_reordered(x_frame, y_frame)
    units = {str(data.dtype) for data in (x, y) if isinstance(data, np.ndarray) and data.dtype.kind in "Mm"}
    if len(units) > 1:
        raise ValueError(f"X and Y must count time in one unit, but they hold {' and '.join(sorted(units))}")
    return (_ticks(x), _ticks(y)) if units else (x, y)


def _array_if_unusual(data: Any) -> tuple[Any, Table | None]:
    """The data, and its columns if it is a frame.

    scikit-learn converts frames with NumPy. This does the same wherever a kernel class would read them differently.
    """
    if type(data) is np.ndarray or not (is_frame(data) and is_array_like(data)):
        return data, None
    try:
        frame = as_table("X", data)
    except ValueError:  # its names repeat
        return np.asarray(data), None
    if not isinstance(frame, Frame):
        return data, None
    types = frame.number_types or {str(column.dtype).lower() for column in frame.values()}
    is_coded = any(name.startswith(("categorical", "enum", "date", "duration")) for name in types)
    may_be_single = types <= _FIT_IN_FLOAT32 and (len(types) > 1 or not frame.number_types)
    if not (is_coded or may_be_single):
        return frame, frame
    array = np.asarray(without_stored_index(data))
    has_other_cells = array.dtype == object and not all(map(is_number, array.flat))
    return frame if has_other_cells else array, frame  # the frame's error names the column


def _ticks(data: Any) -> Any:
    is_time = isinstance(data, np.ndarray) and data.dtype.kind in "Mm"
    if not is_time:
        return data
    ticks = data.astype(np.int64)
    return np.where(np.isnat(data), np.nan, ticks) if np.isnat(data).any() else ticks


def matrix_of(kernel: Kernel, X: Any, Y: Any, read: Callable[[Any, Any], Samples] = read_pair) -> np.ndarray:
    matrix = BoundKernel.quick(kernel, X, Y)
    return BoundKernel.of(kernel, *read(X, Y)).dense() if matrix is None else matrix


def threads_for(n_jobs: int | None) -> AbstractContextManager[Any]:
    if n_jobs is None:
        return nullcontext()
    return threads(min(n_jobs, MAX_THREADS) if n_jobs >= 0 else max(1, get_num_threads() + 1 + n_jobs))


def setting(name: str, default: Any) -> Any:
    """A setting of scikit-learn's. It can differ from the default only if scikit-learn has been imported."""
    return sys.modules["sklearn"].get_config().get(name, default) if "sklearn" in sys.modules else default


def configured_csr(matrix: Any) -> Any:
    """CSR of the class that scikit-learn is set to return."""
    return (sparse.csr_array if setting("sparse_interface", None) == "sparray" else sparse.csr_matrix)(matrix)


def precomputed(X: Any, Y: Any, values: Any = None) -> Any:
    """Check the shape of a precomputed X, and return its values. Pass `values` if they have been read already."""
    x, y = _samples(_array_if_unusual(X)[0], _array_if_unusual(Y)[0])
    values, n_indexed = x.points().values if values is None else values, len(x if y is None else y)
    if values.shape[1] != n_indexed:
        raise ValueError(
            f"a precomputed X needs a column for each of the {n_indexed} rows of Y, but its shape is {values.shape}"
        )
    return sparse.csr_matrix(values) if sparse.isspmatrix(X) else values


def pair_by_pair(function: Callable[..., float], X: Any, Y: Any, kwds: dict[str, Any]) -> np.ndarray:
    """Call the function on each pair of rows. The rows are not checked, since it may accept strings or NaN."""
    symmetric = Y is None or Y is X
    x, y = rows_of(X), rows_of(X if symmetric else Y)
    is_single = all(getattr(rows[0], "dtype", None) == np.float32 for rows in (x, y) if len(rows))
    matrix = np.empty((len(x), len(y)), np.float32 if is_single else np.float64)
    for i, j in np.ndindex(matrix.shape):
        matrix[i, j] = matrix[j, i] if symmetric and j < i else function(x[i], y[j], **kwds)
    return matrix


def rows_of(data: Any) -> Any:
    if sparse.issparse(data):
        data = data.tocsr()
        return [data[[row]] for row in range(data.shape[0])]
    return np.asarray(without_stored_index(data))
