"""The quick path for small calls on plain arrays and frames.

Preparing takes many times as long as computing a small matrix, so here the core checks the rows as it reads them.
Anything unusual is left to a plan, which can retry in a wider type or raise the proper error.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kcore._core.engine import Program
from kcore._core.sinks import write_unvalidated
from kcore._graph import precision
from kcore._graph.nodes import Leaf, Node
from kcore._graph.pending import Accelerated
from kcore._graph.terms import VERY_WIDE
from kcore._kernel.compiler import Compiler, Request
from kcore._kernel.inputs import ROW_NUMBERS, picks_of
from kcore._kernel.parts import parts_of
from kcore._prepare.plain_frames import as_arrays, column_names, is_plain_frame
from kcore._prepare.side import Pair
from kcore._run import dense
from kcore._run.expansion import is_large
from kcore._run.plan import Plan, program_of

#: Up to this many values, a result is allocated without a look at the memory, and copying it costs next to nothing.
_TINY = 10_000
_UNTRIED: Any = object()


class _Reading(NamedTuple):
    """The last arguments of `write_unvalidated`."""

    program: Program
    #: For each step: None for whole rows, the positions of some columns, or no positions for the rows' numbers.
    picks: list[np.ndarray | None]
    reads_whole_rows: bool
    min_magnitude: float
    max_magnitude: float


def quick_matrix(compiler: Compiler, X: Any, Y: Any, out: Any = None, is_condensed: bool = False) -> np.ndarray | None:
    """``k(X, Y)``, or None if the call is large, or its rows need preparing or validation.

    If it `is_condensed`, Y is X, in float64, and the result is the vector of the entries above the diagonal.
    """
    is_one_sample, Y = Y is None, X if Y is None else Y
    are_arrays = type(X) is type(Y) is np.ndarray
    are_plain = X.ndim == Y.ndim == 2 if are_arrays else is_plain_frame(X) and is_plain_frame(Y)
    if not (are_plain and compiler.is_reused):
        return None
    (n_rows, width), (n_columns, y_width) = X.shape, Y.shape
    n_pairs, labels = n_rows * n_columns, None
    if not (n_pairs and 0 < width == y_width <= VERY_WIDE):
        return None
    if is_large(n_rows, n_columns, width) or (n_pairs > _TINY and out is not None):
        return None
    if not are_arrays:
        reads_numbers, reads_labels = compiler.shortcuts.get("frames") or _on_frames(compiler)
        labels = tuple(column_names(X)) if reads_labels else None
        if not reads_numbers or (arrays := as_arrays(X, Y, reads_labels)) is None:
            return None
        X, Y = arrays
    if (dtype := X.dtype) != Y.dtype:
        return None
    key = width, dtype, is_one_sample, labels
    shortcut = compiler.shortcuts.get(key, _UNTRIED)
    if shortcut is _UNTRIED:
        shortcut = compiler.shortcuts.keep(key, _shortcut(compiler, *key))
    if shortcut is None or n_pairs >= shortcut[1]:
        return None
    shape = (n_rows * (n_rows - 1) // 2,) if is_condensed else (n_rows, n_columns)
    matrix = np.empty(shape, dtype) if n_pairs <= _TINY else dense.allocate(shape, dtype)
    if not write_unvalidated(X, Y, matrix, *shortcut[0]):
        return None
    if out is None:
        return matrix
    dense.destination(shape, dtype, out)[...] = matrix  # only now, since a call that fails must leave `out` as it was
    return out


def _on_frames(compiler: Compiler) -> tuple[bool, bool]:
    """Whether the kernel reads only numbers, and whether it depends on the columns' names."""
    parts = parts_of(compiler.kernel)
    reads_labels = any(part._fitted is not None or "columns" in part._parameters for part in parts)
    return compiler.shortcuts.keep(
        "frames", (all(part._reads in ("vectors", "nothing") for part in parts), reads_labels)
    )


def _shortcut(
    compiler: Compiler, width: int, dtype: np.dtype, is_one_sample: bool, labels: tuple[Any, ...] | None
) -> tuple[_Reading, float] | None:
    """How to read arguments of this form, and the number of pairs from which the graph has a quicker form."""
    if dtype not in precision.DTYPES[: precision.EXTENDED] or not _on_frames(compiler)[0]:
        return None
    picks_columns = any("columns" in part._parameters for part in parts_of(compiler.kernel))
    if picks_columns and not all(type(label) is str for label in labels or ()):  # `on` may have to warn of those
        return None
    rows = np.empty((0, width), dtype) if labels is None else dict.fromkeys(labels, np.empty(0, dtype))
    pair = Pair.of(rows, None if is_one_sample else rows.copy())
    try:
        compiled = compiler.compiled(pair, Request())
    except (TypeError, ValueError):  # a plan will raise this again, or an earlier error about the data
        return None
    graph = compiled.graph
    max_pairs = min(
        (node.min_pairs if isinstance(node, Accelerated) else 0 for node in graph.pending), default=math.inf
    )
    if not max_pairs or compiled.dtype != dtype:
        return None
    picks: list[np.ndarray | None] = [None] * len(graph.steps)
    for index, node in graph.sources.items():
        if (columns := _columns_read_by(node, width, labels)) is None:
            return None
        picks[index] = None if columns == list(range(width)) else np.array(columns, np.int64)
    # A kernel that reads no column, such as a constant, still refuses invalid rows.
    read = [picks[index] for index in graph.sources]
    reads_whole_rows = any(each is None for each in read) or not any(each is not None and len(each) for each in read)
    high = precision.LIMITS[precision.OF_TYPE_CHARACTER[dtype.char]]
    low = 1 / high if any(leaf.keeps_small_values for leaf in graph.sources.values()) else 0
    program = program_of(graph, Plan(graph, pair, dtype).precision)
    if program.dtype != dtype and any(each is not None for each in picks):  # the core picks cells without widening them
        return None
    return _Reading(program, picks, reads_whole_rows, low, high), max_pairs


def _columns_read_by(node: Node, width: int, labels: tuple[Any, ...] | None) -> list[int] | None:
    """The positions of the columns that a leaf reads as they are, none for the rows' numbers, and otherwise None."""
    if not isinstance(node, Leaf) or node.bytecode is not None or node.reads[0] is not node.reads[1]:
        return None
    if node.reads[0] is ROW_NUMBERS:
        return []
    # Such a term's encodings only check the domain.
    selections = picks_of(node.reads[0].arguments[0] if node.term.shows_domain else node.reads[0])
    if selections is None:
        return None
    columns = list(range(width))
    for each in selections:
        if labels and each.labels:
            columns = list(map(labels.index, each.labels))
        else:
            columns = [columns[position] for position in each.positions]
    return columns
