"""What a kernel may know about its arguments while it builds its graph: their encodings and form, but no values."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from kcore._graph.coefficients import Coefficient, Guards
from kcore._graph.encodings import SAMPLE, SIDE, Encoding, of_lead
from kcore._graph.nodes import Node
from kcore._graph.pullbacks import fixed, pulled_back_by, unchanged
from kcore._graph.vectors import Vectors
from kcore._kernel.definition import Definition
from kcore._kernel.properties import Interval
from kcore._machine import require_memory
from kcore._prepare.columns import Selection, labels_for, mistaken_for_labels, on_labels, resolve, select
from kcore._prepare.long_integers import EXACT_LIMIT, rounding_errors
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._prepare.support import Support

T = TypeVar("T")
#: A function of a call's two sides that returns something small and comparable, such as a width.
Question = Callable[[Pair], Any]


@dataclass
class Compilation:
    """The state that a kernel's parts share while it compiles. The graph serves any call with the same `answers`."""

    pair: Pair
    stays_single: bool = True
    #: For a graph that follows theta: the result of `Learnable._theta_indices`.
    theta_indices: Mapping[tuple[int, str], Any] = field(default_factory=dict)
    #: None if the graph serves only the kernel's own theta.
    guards: Guards | None = None
    #: For a fit: whether the parts that are fitted already stay as they are.
    keeps_fits: bool = False
    #: Whether the graph will be differentiated in the points.
    with_points: bool = False

    def __post_init__(self) -> None:
        self.answers: list[tuple[Question, Any]] = []
        #: Holds True if some part read its input as float32, and False if some part read it as float64.
        self.reads: set[bool] = set()
        #: The most features that any vector kernel has met.
        self.width = 0
        self.made: dict[Hashable, Any] = {}
        #: The encoding of the X on which each kernel was first built, by its id.
        self.parts: dict[int, Encoding] = {}


@dataclass(frozen=True)
class Inputs:
    """X and Y of a call, or what one part of a kernel sees of them."""

    compilation: Compilation
    #: Y was left out, so that row i on both sides is the same observation, noise included.
    is_one_sample: bool
    #: The encodings of the two Samples.
    x: Encoding = SAMPLE
    y: Encoding = SAMPLE
    #: Whether both sides hold the same rows. None means that the call's own arguments decide.
    _is_square: bool | None = None
    #: Whether the rows are made by a kernel, and so are read as float64 whatever the result's dtype is.
    _is_made: bool = False
    #: Whether only the differences between rows matter, so that long integers can be read about an origin.
    _is_stationary: bool = False

    def seen_by(self, kernel: Definition) -> "Inputs":
        """These inputs as one kernel reads them, with the columns of tables in the order of its fit."""
        inputs, order = self, kernel._column_order
        if order is not None and self.ask(lambda x, y: any(each.labels not in (None, list(order)) for each in (x, y))):
            x, y = (Encoding(_in_fitted_order, each, order, kernel._needs_its_columns()) for each in (self.x, self.y))
            inputs = replace(self, x=x, y=y)
        is_stationary = not kernel._parts() and kernel._traits(None).is_stationary
        return inputs if is_stationary == self._is_stationary else replace(inputs, _is_stationary=is_stationary)

    def node(self, kernel: Definition) -> Node:
        """The kernel's graph on these inputs, built once. The memo holds the kernel so that its id isn't reused."""

        def build() -> tuple[Node, Definition]:
            own = self.seen_by(kernel)
            self.compilation.parts.setdefault(id(kernel), own.x)
            return kernel._build(own), kernel

        return self.once(id(kernel), build)[0]

    def support(self, kernel: Definition, threshold: float) -> Support | None:
        """A set of pairs outside which |k| <= threshold, or None if none is known."""
        return kernel._support(self.seen_by(kernel), threshold)

    def coefficient(self, kernel: Definition, name: str, value: Any = None) -> Coefficient:
        """A parameter, or `value` in its place. It follows theta if the graph does."""
        value = getattr(kernel, name) if value is None else value
        indices = self.compilation.theta_indices.get((id(kernel), name))
        return Coefficient(value) if indices is None else Coefficient.learned(value, indices, self.compilation.guards)

    def theta_indices(self, kernel: Definition) -> range:
        """The positions in theta of the parameters of the kernel and its parts."""
        return self.compilation.theta_indices.get((id(kernel), ""), range(0))

    def learned(self, kernel: Definition) -> Coefficient | None:
        """The values of the kernel's and its parts' entries in theta, if it has any and the graph follows them."""
        indices = np.array(self.theta_indices(kernel))
        return Coefficient.learned(kernel._learned_values(), indices, self.compilation.guards) if len(indices) else None

    def range_of(self, kernel: Definition, n_features: int | None, use: Callable[[Interval], T]) -> T:
        """`use` of the bounds on the kernel's values. The graph then serves only a theta that gives the same answer."""
        if learned := self.learned(kernel):
            return learned.holds(partial(_use_range_at, kernel, n_features, use))
        return use(kernel._traits(n_features).values)

    def pin(self, kernel: Definition) -> None:
        """Let the graph use the kernel's learned values in any way. It then serves only a theta that keeps them."""
        if learned := self.learned(kernel):
            learned.pinned()

    def ask(self, question: Callable[[Sample, Sample], T]) -> T:
        """A fact about the two Samples' form, on which the graph may depend. The function must hold no data."""
        samples = self.x, self.y
        return self.ask_sides(lambda pair: question(*pair.read(samples)))

    def ask_sides(self, question: Callable[[Pair], T]) -> T:
        answer = question(self.compilation.pair)
        self.compilation.answers.append((question, answer))
        return answer

    @property
    def pair(self) -> Pair:
        """The data itself, for `_fit` and `_support`. A graph must not depend on it."""
        return self.compilation.pair

    @property
    def width(self) -> int | None:
        return self.ask(lambda x, y: x.width)

    @property
    def is_square(self) -> bool:
        is_same = self.ask_sides(lambda pair: pair.x is pair.y) if self._is_square is None else self._is_square
        return is_same and self.x is self.y

    @property
    def may_be_mirrored(self) -> bool:
        """Whether k(x, y) may be taken for k(y, x)."""
        return self.is_square or self._is_square is False

    def keeps_fit_of(self, kernel: Definition) -> bool:
        return self.compilation.keeps_fits and kernel._fitted is not None

    def vectors(self) -> Vectors:
        """Both arguments as numbers with the same columns and dtype. They count as sparse if either is."""
        return self.once(("vectors", self._is_stationary), self._read_vectors)[0]

    def rounding_errors(self) -> tuple[float, ...] | None:
        """If the vectors are dense and need long double: how far float64 could move a difference, in each feature."""
        vectors, is_shifted = self.once(("vectors", self._is_stationary), self._read_vectors)
        if not is_shifted or vectors.is_sparse:
            return None
        return self.ask_sides(partial(_rounding_errors, (vectors.x, vectors.y)))

    def encoded(self, function: Callable[..., Any], *arguments: Any) -> tuple[Encoding, Encoding]:
        """`function(sample, *arguments)` for each side, for a kernel that reads its own input, in float64."""
        self.count_read(is_single=False)
        return Encoding(function, self.x, *arguments), Encoding(function, self.y, *arguments)

    def check_rows(self) -> None:
        """Read the rows if no part did, as with a constant kernel. Reading checks them and settles the dtype."""
        if not self.compilation.reads and self.ask(_hold_objects):
            self.count_read(is_single=False)
        elif not self.compilation.reads:
            self.vectors()

    def on(self, columns: Any, fitted_labels: Sequence[Hashable] | None = None) -> "Inputs":
        """These inputs restricted to some columns."""
        samples = self.x, self.y
        selection = self.ask_sides(partial(_selection, columns, fitted_labels, samples))
        return replace(self, x=Encoding(select, self.x, selection), y=Encoding(select, self.y, selection))

    def part(self, index: int, count: int) -> "Inputs":
        """One member of arguments that are tuples of `count`."""
        return replace(self, x=Encoding(_member, self.x, index, count), y=Encoding(_member, self.y, index, count))

    def made(self, x: Encoding, y: Encoding) -> "Inputs":
        """Inputs that a kernel derives from the same rows, to pass to one of its parts."""
        return replace(self, x=x, y=y, _is_made=True)

    def grams(self) -> tuple["Inputs", "Inputs"]:
        """The inputs for X against itself, and those for Y against itself."""
        left, right = (replace(self, x=own, y=own, is_one_sample=True, _is_square=True) for own in (self.x, self.y))
        return left, right

    def without_noise(self) -> "Inputs":
        """The inputs for a graph that will compare these rows with different ones."""
        return replace(self, is_one_sample=False, _is_square=False)

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which is called only at the first request under this name on these inputs."""
        key, made = (name, self.is_one_sample, self.x, self.y, self._is_square, self._is_made), self.compilation.made
        if key not in made:
            made[key] = make()
        return made[key]

    def count_read(self, is_single: bool) -> None:
        """Record a read of the input. The result is float32 only if every read found float32 on both sides."""
        if not self._is_made:
            self.compilation.reads.add(is_single and self.compilation.stays_single)

    def _read_vectors(self) -> tuple[Vectors, bool]:
        """The vectors, and whether they are taken about an origin."""
        samples = _matched_of(self.x), _matched_of(self.y)
        n_features, are_single, are_sparse, is_long = self.ask_sides(partial(_form, samples))
        is_shifted = is_long and self._is_stationary  # other rows are read alike by all parts, which can share leaves
        points = tuple(map(_shifted_points_of if is_shifted else points_of, (self.x, self.y)))
        is_single = all(are_single) and self.compilation.stays_single and not self._is_made
        self.count_read(is_single)
        vectors = Vectors(points[0], points[1], n_features, any(are_sparse), is_single, self.compilation.with_points)
        if vectors.is_sparse and vectors.are_moving:  # the zeros have derivatives too
            vectors = vectors.through(_as_dense, is_sparse=False)
        if any(are_single) and not is_single:
            vectors = vectors.through(_in_float64)
        return vectors, is_shifted


def _use_range_at(kernel: Definition, n_features: int | None, use: Callable[[Interval], T], learned: np.ndarray) -> T:
    return use(kernel.clone_with_theta(np.log(learned))._traits(n_features).values)


@fixed
def _row_numbers(side: Side) -> Points:
    n_rows = len(side.sample)
    return Points(np.arange(n_rows, dtype=np.float32 if n_rows <= 2**24 else np.float64)[:, None])


ROW_NUMBERS = Encoding(_row_numbers, SIDE)


def inputs_on(side: Side, keeps_fits: bool = False) -> Inputs:
    """The inputs for code that reads a single argument's data directly, such as a fit or a feature map."""
    return Inputs(Compilation(Pair(side, side, is_one_sample=True), keeps_fits=keeps_fits), is_one_sample=True)


def picks_of(points: Encoding) -> list[Selection] | None:
    """If these are an argument's own numbers, the selections that lead to their columns; otherwise None."""
    if points.function is not _points:
        return None
    sample, selections = points.arguments[0].arguments[0], list[Selection]()
    while sample.function is select:
        sample, selection = sample.arguments
        selections.insert(0, selection)
    return selections if sample is SAMPLE else None


def is_own_numbers(points: Any) -> bool:
    """Whether these are all of an argument's own numbers, at most in a wider type."""
    if type(points) is Encoding and points.function is _in_float64:
        points = points.arguments[0]
    return type(points) is Encoding and picks_of(points) == []


def points_of(sample: Encoding) -> Encoding:
    """A sample's numbers as given, in the order of the leading side's columns."""
    return Encoding(_points, _matched_of(sample))


def _shifted_points_of(sample: Encoding) -> Encoding:
    """Like `points_of`, but long integers keep their exact differences, and lose their origin."""
    return Encoding(_shifted_points, _matched_of(sample), of_lead(sample))


def _matched_of(sample: Encoding) -> Encoding:
    return Encoding(_matched, sample, of_lead(sample))


@pulled_back_by(unchanged)
def _points(sample: Sample) -> Points:
    return sample.points()


@pulled_back_by(unchanged)
def _shifted_points(sample: Sample, lead: Sample) -> Points:
    return sample.shifted_points(lead)


def _in_own_order(adjoint: np.ndarray, sample: Sample, lead: Sample) -> np.ndarray:
    if sample.labels is None or lead.labels is None or sample.labels == lead.labels:
        return adjoint
    return on_labels(adjoint, lead.labels, sample.labels)


_matched = pulled_back_by(_in_own_order)(Sample.matched_to)


def _from_fitted_order(adjoint: np.ndarray, sample: Sample, order: tuple[Hashable, ...], is_needed: bool) -> np.ndarray:
    return _in_own_order(adjoint, sample, _in_fitted_order(sample, order, is_needed))


@pulled_back_by(_from_fitted_order)
def _in_fitted_order(sample: Sample, order: tuple[Hashable, ...], is_needed: bool) -> Sample:
    """A table with other names is refused if the fitted ones are needed, and otherwise stays as it is."""
    if is_needed or sample.has_columns(order):
        return sample.reordered(list(order), "the table that the kernel was fitted on")
    return sample


def _form(samples: tuple[Encoding, Encoding], pair: Pair) -> tuple[int, tuple[bool, bool], tuple[bool, bool], bool]:
    """The width, which sides are float32, which are sparse, and whether there may be long integers."""
    x, y = map(Sample.floats, pair.read(samples))
    are_single = x.stored.dtype.char == "f", y.stored.dtype.char == "f"
    return x.n_features, are_single, (x.is_sparse, y.is_sparse), x.largest >= EXACT_LIMIT or y.largest >= EXACT_LIMIT


def _rounding_errors(encodings: tuple[Encoding, Encoding], pair: Pair) -> tuple[float, ...] | None:
    x, y = pair.read(encodings)
    is_extended = np.longdouble in (x.values.dtype.type, y.values.dtype.type)
    return tuple((rounding_errors(x) + rounding_errors(y)).tolist()) if is_extended else None


@pulled_back_by(unchanged)
def _in_float64(points: Points) -> Points:
    return points.widened()


@pulled_back_by(unchanged)
def _as_dense(points: Points) -> Points:
    n_bytes = 8 * math.prod(points.values.shape)
    require_memory(n_bytes, "Making sparse rows dense, for a derivative in the points,", "Pass fewer rows at a time.")
    return Points(points.dense(), (points.largest, points.smallest))


def _among_members(adjoint: Any, sample: Sample, index: int, count: int) -> dict[int, Any]:
    return {index: adjoint}


@pulled_back_by(_among_members)
def _member(sample: Sample, index: int, count: int) -> Sample:
    return sample.split(count)[index]


def _selection(columns: Any, fitted: Sequence[Hashable] | None, samples: tuple[Encoding, Encoding], pair: Pair) -> Any:
    lead, (x, y) = pair.x.lead.get(samples[0]), pair.read(samples)
    labels = fitted or labels_for(columns, lead) or labels_for(columns, x) or labels_for(columns, y)
    selection = resolve(columns, labels, len(labels) if labels else lead.grid().shape[1], pair.x.sample.name)
    if labels and not fitted and (message := mistaken_for_labels(columns, selection, labels)):
        pair.x.warn(message)
    return selection


def _hold_objects(x: Sample, y: Sample) -> bool:
    """Whether the rows are objects rather than numbers in columns. Integer rows of unequal width count as tokens."""
    if any(sample.holds_objects() for sample in dict.fromkeys([x, y])):
        return True
    are_grids = x.table is None and y.table is None and None not in (x.width, y.width)
    return are_grids and x.width != y.width and all(sample.grid().dtype.kind in "iu" for sample in (x, y))
