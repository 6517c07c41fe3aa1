"""What a fitted object keeps is copied. What can't be copied is checked.

That is a function's variables, and rows of the user's own class. The object keeps a few of its kernel's values, and
computes them again before each query.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kcore._kernel.parametrized import Parametrized
from kcore._prepare.rows import is_numbers, take_rows
from kcore._prepare.sample import Sample

#: Computes the kernel between the kept rows with these numbers, taken as new rows, and the kept rows with those.
Rectangle = Callable[[np.ndarray, np.ndarray], np.ndarray]
#: The rows, the columns and the values. It is a plain tuple, since pickles hold it.
SpotValues = tuple[np.ndarray, np.ndarray, np.ndarray]

_TOLERANCE = 1e-5  # a function that computes in float32 may differ by this much on another machine


def holds_functions(kernel: Parametrized) -> bool:
    parameters = (part._get(name) for _, part in kernel._walk() for name in part._parameters)
    return any(callable(value) and not isinstance(value, Parametrized) for value in parameters)


def kept_rows(kernel: Any, sample: Sample, rows: np.ndarray) -> Any:
    """Copies of these rows, unless the kernel, or a function in its place, knows them by their identity."""
    has_functions = not isinstance(kernel, Parametrized) or holds_functions(kernel)
    if not (has_functions and len(rows)) or is_numbers(sample.data):
        return take_rows(sample, rows)
    originals, copies = (take_rows(sample, rows[[0, -1]], shares_objects) for shares_objects in (True, False))
    try:
        reads_copies = _are_alike(kernel(originals, copies), kernel(originals, originals))
    except Exception:  # such as the KeyError of a look-up; any other error comes again with the originals
        reads_copies = False
    return take_rows(sample, rows, shares_objects=not reads_copies)


def spot_values(rectangle: Rectangle, n_rows: int, shares_rows: bool) -> SpotValues | None:
    """Values that show a change. If the object `shares_rows` with the caller, they involve every row."""
    if not n_rows:
        return None
    rows, columns = np.array([0]), np.arange(n_rows)
    if not shares_rows:
        rows = np.unique([0, n_rows // 2, n_rows - 1])
        # Under a narrow kernel only the largest values aren't 0, so the ranks crowd towards those.
        ranks = np.geomspace(1, n_rows, 10).astype(int) - 1
        columns = np.unique(np.argsort(-np.abs(rectangle(rows, columns)))[:, ranks])
    return rows, columns, rectangle(rows, columns)


def check_spot_values(rectangle: Rectangle, spots: SpotValues | None, subject: Any) -> None:
    if spots is None:
        return
    rows, columns, values = spots
    if not _are_alike(rectangle(rows, columns), values):
        raise ValueError(
            f"{subject!r} has changed since it was given its rows: it now has other values on them. Its function "
            "reads a variable that has changed, such as that of a loop, or a row of your own class was edited. Bind "
            "the variable with functools.partial or a default argument, and fit again."
        )


def _are_alike(found: np.ndarray, values: np.ndarray) -> bool:
    atol = _TOLERANCE * np.abs(values[np.isfinite(values)]).max(initial=0)
    return np.array_equal(found, values) or np.allclose(found, values, rtol=0, atol=atol, equal_nan=True)
