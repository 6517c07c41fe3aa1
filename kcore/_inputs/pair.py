"""The two arguments of a call, from which kernels build their leaves."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from kcore._inputs.columns import Selection, mistaken_for_labels, resolve, select
from kcore._inputs.sample import Sample
from kcore._plan.points import Points
from kcore._plan.vectors import Vectors
from kcore._warnings import warn

T = TypeVar("T")


class Pair:
    """X and Y of one call, or what one part of a kernel sees of them."""

    __slots__ = (
        "_call_memo",
        "_memo",
        "_reads",
        "_reference",
        "_stays_single",
        "is_one_sample",
        "is_paired",
        "widths",
        "x",
        "y",
    )

    def __init__(self, x: Sample, y: Sample, is_one_sample: bool, is_paired: bool = False) -> None:
        self.x, self.y = x, y
        #: Y was left out, so that row i on both sides is the same observation, noise included.
        self.is_one_sample = is_one_sample
        #: Only the entries (i, i) will be asked for.
        self.is_paired = is_paired
        #: The number of features that each vector kernel has met, by its id.
        self.widths: dict[int, int] = {}
        self._reference = x  # the call's own X, whose column order counts even where Y meets itself
        self._reads: set[bool] = set()  # for each read by any part, whether it found float32
        self._stays_single = True
        self._memo: dict[Hashable, Any] = {}
        self._call_memo: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, X: Any, Y: Any, is_paired: bool = False) -> "Pair":
        x = Sample("X", X)
        return cls(x, x if Y is None or Y is X else Sample("Y", Y), Y is None, is_paired)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    @property
    def labels(self) -> list[Hashable] | None:
        return self._reference.labels

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Make a thing only once in a call, so that the parts of a kernel share it."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def once_for_all(self, key: Hashable, make: Callable[[], T]) -> T:
        """The same, but shared with the pairs made from this one, such as those of the diagonals."""
        if key not in self._call_memo:
            self._call_memo[key] = make()
        return self._call_memo[key]

    def warn(self, message: str, key: Hashable = None) -> None:
        """Once a call for each key, which is the message unless given."""
        self.once_for_all(key or message, lambda: warn(message))

    def vectors(self) -> Vectors:
        """Both arguments as numbers, with the same columns."""
        return self.once("vectors", self._read_vectors)

    def samples(self) -> tuple[Sample, Sample]:
        """Both arguments, for a kernel that reads them its own way. The result is then float64."""
        self._reads.add(False)
        return self.x, self.y

    def _read_vectors(self) -> Vectors:
        labels, owner = self.labels, self._reference.name
        x = (self.x if labels is None else self.x.ordered_as(labels, owner)).points()
        y = x if self.y is self.x else (self.y if labels is None else self.y.ordered_as(labels, owner)).points()
        if x.n_features != y.n_features:
            raise ValueError(
                f"{self.x.name} has {x.n_features} features (columns) but {self.y.name} has {y.n_features}; "
                "pass the same ones in both"
            )
        vectors = Vectors(x, y, labels)
        if x.values.dtype != y.values.dtype or (vectors.is_single and not self._stays_single):
            wide = {points: Points(points.values.astype(np.float64, copy=False)) for points in {x, y}}
            vectors = Vectors(wide[x], wide[y], labels)
        self._reads.add(vectors.is_single)
        return vectors

    def is_single(self) -> bool:
        """Whether all that was read is float32. If nothing was, as under a constant, the rows are checked now."""
        if not self._reads and (any(map(_is_objects, dict.fromkeys([self.x, self.y]))) or _are_tokens(self.x, self.y)):
            self.samples()
        elif not self._reads:
            self.vectors()
        return False not in self._reads

    def start_over_if_mixed(self) -> bool:
        """If some parts read float32 and others didn't, forget it all: they must all read float64."""
        if len(self._reads) < 2:
            return False
        self._stays_single = False
        self._reads.clear()
        self._memo.clear()
        return True

    def on(self, columns: Any, fitted_labels: Sequence[Hashable] | None = None) -> "Pair":
        """Some of the columns."""
        labels = fitted_labels or self.labels or self.y.labels
        width = len(labels) if labels else self._reference.grid().shape[1]
        selection: Selection = resolve(columns, labels, width)
        if labels and not fitted_labels and (message := mistaken_for_labels(columns, selection, labels)):
            self.warn(message)
        return self.once(selection, lambda: self._mapped(lambda sample: select(sample, selection)))

    def part(self, index: int, count: int) -> "Pair":
        """One member of arguments that are tuples of `count`."""
        return self.once((index, count), lambda: self._mapped(lambda sample: sample.split(count)[index]))

    def left(self) -> "Pair":
        """Each row of X with itself."""
        if self.is_paired and self.is_one_sample and self.x is self.y:
            return self
        return self.once("left", lambda: self.between(self.x, self.x, is_one_sample=True, is_paired=True))

    def right(self) -> "Pair":
        if self.y is self.x:
            return self.left()
        return self.once("right", lambda: self.between(self.y, self.y, is_one_sample=True, is_paired=True))

    def between(self, x: Sample, y: Sample, is_one_sample: bool = False, is_paired: bool = False) -> "Pair":
        """Other rows with the same columns, for a calculation on the side."""
        pair = Pair(x, y, is_one_sample, is_paired)
        pair._reference, pair._stays_single = self._reference, self._stays_single and False not in self._reads
        pair._call_memo = self._call_memo
        return pair

    def _mapped(self, function: Callable[[Sample], Sample]) -> "Pair":
        mapped = {sample: function(sample) for sample in dict.fromkeys([self._reference, self.x, self.y])}
        pair = Pair(mapped[self.x], mapped[self.y], self.is_one_sample, self.is_paired)
        pair._reference, pair._stays_single = mapped[self._reference], self._stays_single
        pair._reads, pair.widths, pair._call_memo = self._reads, self.widths, self._call_memo
        return pair


def _is_objects(sample: Sample) -> bool:
    """Whether the rows are anything but numbers in columns. It raises if there are no rows to count."""
    if sample.table is not None:
        return not sample.holds_numbers()
    if sample.width is not None and sample.holds_numbers():
        return False
    # A tuple of arrays is meant for a DirectSum, and its members are not rows.
    is_inputs = isinstance(sample.data, tuple) and not all(isinstance(item, str) for item in sample.data)
    if is_inputs or getattr(sample.data, "ndim", None) == 0:
        return False
    sample.objects()
    return True


def _are_tokens(x: Sample, y: Sample) -> bool:
    """Rows of integers whose length differs between the two sides."""
    are_grids = x.table is None and y.table is None and None not in (x.width, y.width)
    return are_grids and x.width != y.width and all(sample.grid().dtype.kind in "iu" for sample in (x, y))
