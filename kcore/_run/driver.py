"""The one driver. It cuts a plan into the parts that the core can run, and gives each to a sink.

Only the driver knows when Python must compute a window, which half of a symmetric matrix to skip, when to transpose,
and how to try again in a wider type. Threads and Ctrl-C are in the core's one scheduler, under every sink.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcore._chunks import slices
from kcore._core.engine import Program, needs_index
from kcore._core.sinks import is_narrow, write_pairs
from kcore._graph import precision
from kcore._graph.nodes import ALL, WINDOW
from kcore._prepare.support import Support
from kcore._progress import progress_bar
from kcore._run import search
from kcore._run.plan import Plan
from kcore._warnings import warn

_STRIP_ENTRIES = 1 << 20


class Submatrix(NamedTuple):
    """A rectangle of the matrix, as a plan that the core runs by itself."""

    plan: Plan
    rows: slice
    columns: slice
    #: Where its values can be non-zero, if that is known.
    support: Support | None = None
    #: Whether the plan is that of the rectangle's transpose.
    is_transposed: bool = False


class Sink:
    """Makes one kind of result from the parts."""

    #: The most rows and columns that it wants at a time; 0 for any number.
    window = 0
    takes_transposes = False

    def compute(self, part: Submatrix, program: Program) -> bool:
        """Run the part's program. Returns whether its values are finite. If not, it may be retried in a wider type."""
        raise NotImplementedError

    def keep(self, part: Submatrix) -> None:
        """Called after the last `compute` of a part, whose values are then final."""

    def mirror(self, part: Submatrix) -> bool:
        """Use the part for its transpose too. If this returns False, the transpose is run as a separate part."""
        return False

    def take_entries(self, rows: slice, entries: sparse.csr_array) -> None:
        """Take some whole rows, evaluated only at the support's pairs. A sink needs this if it runs with a support."""
        raise NotImplementedError


def run(plan: Plan, sink: Sink, support: Support | None = None, progress: bool = False) -> bool:
    """Give the sink the whole matrix. Returns whether all values are finite."""
    n_rows, n_columns = plan.shape
    if not (n_rows and n_columns):
        return True
    if not (plan.window or sink.window or progress):
        return _run_part(Submatrix(plan, slice(0, n_rows), slice(0, n_columns), support), sink)
    if support is not None and support.is_thin(plan.shape):
        return _run_on_support(plan, sink, support)
    finite = True
    with progress_bar(progress, n_rows * n_columns, "entries") as advance:
        for rows, columns in _windows(plan, min(plan.window or WINDOW, sink.window or WINDOW)):
            part = Submatrix(plan.computed(rows, columns), rows, columns)
            finite &= _run_part(part, sink)
            has_mirror = plan.symmetric and rows is not columns
            if has_mirror and not sink.mirror(part):
                finite &= _run_part(Submatrix(part.plan.transposed(), columns, rows), sink)
            advance(math.prod(part.plan.shape) * (1 + has_mirror))
    return finite


def run_pairs(
    plan: Plan, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, write: Callable[..., bool] | None = None
) -> bool:
    """Write output k at (rows[p], columns[p]) to out[k, p], or let `write` fill out[:, p].

    Returns whether all values are finite.
    """
    if not plan.window:
        return not len(rows) or retry_wider(
            plan, lambda level: (write or write_pairs)(plan.program(level), rows, columns, out)
        )
    finite = True
    for some in slices(len(rows), plan.window):
        indices = np.arange(some.stop - some.start)
        finite &= run_pairs(plan.computed_at(rows[some], columns[some]), indices, indices, out[:, some], write)
    return finite


def retry_wider(plan: Plan, attempt: Callable[[int], bool], narrowest: int = precision.SINGLE) -> bool:
    """Call `attempt` with each precision in turn until it succeeds, and return whether it did.

    An overflow on the way to a finite value goes away in a wider type. A value that is undefined doesn't.
    """
    level = max(plan.precision, narrowest)
    while not attempt(level):
        if level == precision.EXTENDED or plan.graph.undefined:
            return False
        level += 1
    return True


def _is_better_transposed(plan: Plan) -> bool:
    n_rows, n_columns = plan.shape
    if plan.is_sparse and any(needs_index(x, y) for _, x, y in plan.leaves()):
        return 4 * n_rows < n_columns and n_rows < 500  # a tile indexes its columns, so they should be few
    return is_narrow(n_rows, n_columns)


def _run_part(part: Submatrix, sink: Sink) -> bool:
    if sink.takes_transposes and _is_better_transposed(part.plan):
        part = part._replace(plan=part.plan.transposed(), is_transposed=True)
    plan, narrowest = part.plan, search.membership_precision(part.support)
    finite = retry_wider(plan, lambda level: sink.compute(part, plan.program(level)), narrowest)
    sink.keep(part)
    return finite


def _windows(plan: Plan, size: int) -> Iterator[tuple[slice, slice]]:
    """Windows that cover the matrix, or a symmetric one's lower half."""
    down, across = (slices(n, size) for n in plan.shape)
    for index, rows in enumerate(down):
        for columns in down[: index + 1] if plan.symmetric else across:
            yield rows, columns


def _run_on_support(plan: Plan, sink: Sink, support: Support) -> bool:
    """Python evaluates only the support's pairs, for as many rows at a time as keep the memory linear."""
    (n_rows, n_columns), finite = plan.shape, True
    n_entries = support.density(plan.shape) * n_rows * n_columns
    height = math.ceil(n_rows / max(1, n_entries / max(_STRIP_ENTRIES, 4 * n_columns)))
    for rows in slices(n_rows, height):
        own = support if height == n_rows else support.take(rows, ALL)
        shape = rows.stop - rows.start, n_columns
        columns, starts, ends, *_ = search.pattern(own, shape)
        values = np.empty((1, len(columns)), plan.dtype)
        finite &= run_pairs(plan, np.arange(rows.start, rows.stop).repeat(ends - starts), columns, values)
        sink.take_entries(rows, sparse.csr_array((values[0], columns, np.append(0, ends)), shape))
    return finite


def warn_of_overflow(plan: Plan, *results: np.ndarray, expects_nan: bool = False) -> None:
    """Warn of values that aren't finite. If the graph can be NaN by definition, only an infinity shows an overflow."""
    if plan.graph.undefined and not expects_nan:
        warn(plan.graph.undefined, RuntimeWarning)
    if not plan.graph.undefined or any(map(_has_infinity, results)):
        warn(
            f"some kernel values are not finite: they overflow {plan.dtype}, or are undefined. "
            "Scale the data, or lower the kernel's degree or scale.",
            RuntimeWarning,
        )


def _has_infinity(values: np.ndarray) -> bool:
    # These pass over NaN, and need no temporary as large as the result.
    return any(np.isinf(extreme.reduce(values, axis=None, initial=0)) for extreme in (np.fmin, np.fmax))
