"""Compiles a kernel to a graph, once for each form of the arguments. Equal kernels share one Compiler."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from kcore._core.native import Program
from kcore._graph import precision
from kcore._graph.encodings import SAMPLE
from kcore._graph.graph import Graph
from kcore._graph.nodes import Decision, Leaf, Node
from kcore._graph.terms import VERY_WIDE
from kcore._kernel.inputs import Compilation, Inputs, Question, points_of
from kcore._kernel.parametrized import Parametrized
from kcore._lazy import lazy
from kcore._prepare.copies import copied
from kcore._prepare.plain_frames import as_arrays, is_plain_frame
from kcore._prepare.side import Pair
from kcore._run import dense
from kcore._run.expansion import is_large
from kcore._run.plan import Plan

#: What a call computes, such as values or distances: a function from a kernel and its inputs to the output nodes.
Purpose = Callable[[Any, Inputs], list[Node]]

_CACHED_KERNELS, _CACHED_FORMS = 128, 8
_MAX_NUMBERS = 20_000  # in a parameter of a cached kernel
_MAX_CACHED_WIDTH = 1 << 17  # a graph may hold a weight for each feature
_ATOMS = frozenset({float, int, bool, str, type(None)})
_UNTRIED: Any = object()
_compilers: dict[Hashable, "Compiler"] = {}


def values(kernel: Any, inputs: Inputs) -> list[Node]:
    return [inputs.node(kernel)]


class Compiled(NamedTuple):
    graph: Graph
    dtype: np.dtype
    #: What the graph assumes about the arguments. It can be reused for any call that gives the same answers.
    answers: list[tuple[Question, Any]]
    #: The most features that any vector kernel met.
    width: int


class _Template(NamedTuple):
    """A program that reads the rows without preparing them, and the range of magnitudes that its dtype can handle."""

    program: Program
    least: float
    most: float
    #: From this many pairs on, the graph has a `Decision` to settle, which needs a plan.
    too_many_pairs: float


class Compiler:
    """Makes and keeps the graphs of one kernel, which must not change afterwards."""

    def __init__(self, kernel: Any, is_shared: bool = False) -> None:
        self.kernel, self._is_shared = kernel, is_shared
        self._forms: dict[Hashable, list[Compiled]] = {}
        self._templates: dict[Hashable, _Template | None] = {}

    @staticmethod
    def of(kernel: Any) -> "Compiler":
        try:
            key = _key(kernel)
        except _NotPlain:
            return Compiler(kernel)
        compiler = _compilers.get(key)
        if compiler is None:
            if len(_compilers) >= _CACHED_KERNELS:
                _compilers.clear()  # this is thread-safe, and each kernel in use is just compiled once more
            compiler = _compilers[key] = Compiler(copied(kernel), is_shared=True)
        return compiler

    def compiled(
        self,
        pair: Pair,
        purpose: Purpose = values,
        with_theta: bool = False,
        stays_single: bool = True,
        with_points: bool = False,
    ) -> Compiled:
        key = purpose, with_theta, stays_single, with_points, pair.is_one_sample
        known = self._forms.get(key, [])
        for compiled in known:
            if all(question(pair) == answer for question, answer in compiled.answers):
                return compiled
        compiled = self._compile(pair, purpose, with_theta, stays_single, with_points)
        if not self._is_shared or compiled.width <= _MAX_CACHED_WIDTH:
            self._forms[key] = [compiled, *known[: _CACHED_FORMS - 1]]
        return compiled

    def _compile(
        self, pair: Pair, purpose: Purpose, with_theta: bool, stays_single: bool, with_points: bool
    ) -> Compiled:
        slots = self.kernel._slots() if with_theta else {}
        compilation = Compilation(pair, slots, stays_single, with_points=with_points)
        inputs = Inputs(compilation, pair.is_one_sample)
        outputs = purpose(self.kernel, inputs)
        inputs.check_rows()
        if len(compilation.reads) > 1:  # some parts read float32 and others didn't, so all must read float64
            again = self._compile(pair, purpose, with_theta, False, with_points)
            return again._replace(answers=compilation.answers + again.answers)
        dtype = precision.DTYPES[precision.DOUBLE if False in compilation.reads else precision.SINGLE]
        return Compiled(Graph(outputs), dtype, compilation.answers, compilation.width)

    def on_plain_input(self, X: Any, Y: Any) -> np.ndarray | None:
        """``k(X, Y)`` for small arrays or frames of floats, whose rows need no preparing; otherwise None.

        Preparing takes many times as long as computing a small matrix, so here the core checks the rows as it reads
        them. Anything unusual is left to a plan, which can retry in a wider type or raise the proper error.
        """
        is_one_sample, Y = Y is None, X if Y is None else Y
        are_arrays = type(X) is type(Y) is np.ndarray
        are_plain = X.ndim == Y.ndim == 2 if are_arrays else is_plain_frame(X) and is_plain_frame(Y)
        if not (are_plain and self._is_shared and self._reads_rows):
            return None
        (n_rows, width), (n_columns, y_width) = X.shape, Y.shape
        n_pairs = n_rows * n_columns
        if not (n_pairs and 0 < width == y_width <= VERY_WIDE) or is_large(n_rows, n_columns, width):
            return None
        if not are_arrays:
            X, Y = as_arrays(X, Y, self._column_orders) or (None, None)
        if X is None or (dtype := X.dtype) != Y.dtype:
            return None
        key = width, dtype, is_one_sample
        template = self._templates.get(key, _UNTRIED)
        if template is _UNTRIED:
            if len(self._templates) >= _CACHED_FORMS:
                self._templates.clear()
            template = self._templates[key] = self._template(*key)
        if template is None:
            return None
        program, least, most, too_many_pairs = template
        return dense.unless_unusual(X, Y, program, least, most) if n_pairs < too_many_pairs else None

    @lazy
    def _reads_rows(self) -> bool:
        """Whether every part reads whole rows of numbers: none takes objects, and none picks columns."""
        return all(part._reads != "objects" and "columns" not in part._parameters for _, part in self.kernel._walk())

    @lazy
    def _column_orders(self) -> set[tuple[Hashable, ...]]:
        return {part._column_order for _, part in self.kernel._walk()} - {None}

    def _template(self, width: int, dtype: np.dtype, is_one_sample: bool) -> _Template | None:
        if dtype not in precision.DTYPES[: precision.EXTENDED]:
            return None
        rows = np.empty((0, width), dtype)
        pair = Pair.of(rows, None if is_one_sample else rows.copy())
        try:
            graph = self.compiled(pair).graph
        except (TypeError, ValueError):  # a plan will raise this again, or an earlier error about the data
            return None
        too_many = min((node.least_pairs for node in graph.nodes if isinstance(node, Decision)), default=math.inf)
        if not too_many or not all(map(_reads_rows_as_given, graph.sources.values())):
            return None
        most = precision.LIMITS[precision.OF_TYPE_CHARACTER[dtype.char]]
        least = 1 / most if any(leaf.keeps_small_values for leaf in graph.sources.values()) else 0
        return _Template(graph.program(Plan(graph, pair, dtype).precision), least, most, too_many)


def _reads_rows_as_given(node: Node) -> bool:
    if not isinstance(node, Leaf) or node.bytecode is not None:
        return False
    # Such a term's encodings only check the domain.
    reads = [each.arguments[0] for each in node.reads] if node.term.shows_domain else node.reads
    return all(each is points_of(SAMPLE) for each in reads)


class _NotPlain(Exception):
    """The kernel can't be cached: a function or model may change unseen, and a large fit is too slow to compare."""


def _key(value: Any) -> Any:
    """A cache key that is equal for equal kernels. It holds arrays' current values, since users may change them."""
    kind = type(value)
    if isinstance(value, Parametrized):
        state = value.__dict__
        if _ATOMS.issuperset(map(type, state.values())):
            return kind, *state.items()
        if type(state.get("_fitted")) is dict:
            raise _NotPlain
        return kind, *state, *[each if type(each) in _ATOMS else _key(each) for each in state.values()]
    if (kind is tuple or kind is list) and len(value) <= _MAX_NUMBERS:
        is_flat = _ATOMS.issuperset(map(type, value))  # as a wide table's labels are
        return kind, *(value if is_flat else [each if type(each) in _ATOMS else _key(each) for each in value])
    if kind is dict:
        return kind, _key(list(value.items()))
    if kind is slice or kind is range:
        return kind, value.start, value.stop, value.step
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.size <= _MAX_NUMBERS and value.dtype.kind != "O":
        return kind, value.dtype, value.shape, value.tobytes()
    raise _NotPlain
