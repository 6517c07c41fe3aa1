"""The Gower kernel."""

import math
import sys
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from kcore._bound import BoundKernel
from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import SIDE, of_lead
from kcore._graph.nodes import CustomGradient, Leaf, Node
from kcore._graph.pending import Deferred
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import NON_NEGATIVE, Choice, Parameter, check_choice, check_number
from kcore._kernel.properties import PSD, UNIT, UNKNOWN, Traits
from kcore._prepare import cells
from kcore._prepare.side import Pair
from kcore.kernels.base import Kernel
from kcore.kernels.compact import reciprocal_above
from kcore.kernels.gower import locating, lowering
from kcore.kernels.gower.encoding import encode
from kcore.kernels.gower.scales import SCALES
from kcore.kernels.gower.summary import summarize

_NOT_FITTED = (
    "Gower needs ranges and levels, and learns nothing from the arguments of k(X, Y). Call k.fit(X_train) first "
    "or, in a scikit-learn pipeline, use GramTransformer."
)
_NOTHING_SHARED = (
    "some pairs of rows share no column that Gower(missing='skip') can compare, so their values are NaN. "
    "missing='expect' gives every pair a value."
)


class _ByColumn(Parameter):
    """None, or a dict with entries for some of the columns."""

    def __init__(self, check_entry: Callable[[str, Any], None], **options: bool) -> None:
        super().__init__(None, **options)
        self.check_entry = check_entry

    def check(self, subject: str, value: Any) -> None:
        if not isinstance(value, Mapping):
            raise TypeError(f"{subject} must be a dict by column name, or by position for arrays, not {value!r}")
        for label, entry in value.items():
            self.check_entry(f"{subject}[{label!r}]", entry)

    def numbers(self, value: Any) -> np.ndarray:
        return np.array(list(value.values()), np.float64)

    def with_numbers(self, value: Any, numbers: np.ndarray) -> Any:
        return dict(zip(value, numbers.tolist(), strict=True))


def _check_range(subject: str, ends: Any) -> None:
    if not isinstance(ends, tuple | list | np.ndarray) or len(ends) != 2 or any(map(cells.is_missing, ends)):
        raise ValueError(f"{subject} must be (low, high), not {ends!r}")
    low, high = map(cells.quantity, ends)
    if any(end and abs(end[1]) == math.inf for end in (low, high)):
        raise ValueError(f"{subject} must be finite, not {ends!r}")
    # Numeric labels of ordered levels could validly decrease, but far more often the ends are swapped by mistake.
    if low and high and low[1] > high[1]:
        raise ValueError(f"{subject} must be in the order (low, high), not {ends!r}")


class Gower(Kernel):
    """Gower's similarity, for tables that mix numbers, categories and missing values.

    It is a weighted mean of one score per column, `k(x, y) = sum_c w_c s_c(x_c, y_c) / sum_c w_c`:

    - A numeric column scores `1 - |x - y| / range`. So does an ordinal one, on the positions of its levels.
    - A nominal column scores 1 if the two values are equal, and 0 otherwise.
    - An asymmetric column records presence or absence. It is left out of both sums if both rows have absence.

    Cells may be missing, imprecise (`Between`, `Below`, `Above`, `About`, `OneOf`) or `NOT_APPLICABLE`. `fit` stores
    the columns' ranges, levels and frequencies. Before fitting, only `k(X)` works.

    Text is compared without its outer spaces and in one Unicode form, and blank text is missing. A new cell matches a
    fitted level in any letter case. Text such as "2020-01-15", which starts with the year, is a date.

    The kernel warns about categories that look like mistakes: two spellings of one value, missing-value markers such as
    "?", other dates stored as text, and new values that nearly match a fitted level.

    Parameters
    ----------
    types : dict, optional
        Maps a column to "numeric", "nominal", "ordinal" or "asymmetric". The types of the other columns are inferred
        from their dtypes.
    ranges : dict, optional
        Maps a column to `(low, high)`, which replaces its fitted range. Values outside a range are clipped to it.
    weights : dict, optional
        Maps a column to its weight. The other columns have weight 1. The positive weights that you give are included in
        `theta`.
    missing : {"expect", "skip"}
        How to score missing values. "expect" uses the expected score, as if the value were drawn from its column's
        fitted values, and is always PSD. "skip" is Gower's original rule, which leaves out the columns that are missing
        in either row, and is not PSD.

    Examples
    --------
    >>> table = {"size": [1, 3, 9], "colour": ["red", "red", None]}
    >>> Gower()(table)
    array([[1.   , 0.875, 0.5  ],
           [0.875, 1.   , 0.625],
           [0.5  , 0.625, 1.   ]])
    """

    types = _ByColumn(partial(check_choice, options=SCALES), shapes_fit=True)
    ranges = _ByColumn(_check_range, shapes_fit=True)
    weights = _ByColumn(partial(check_number, allowed=NON_NEGATIVE), is_learned=True)
    missing = Choice("expect", "skip", default="expect")

    def dissimilarity(self, X: Any, Y: Any = None) -> np.ndarray:
        """Return `1 - k(X, Y)`, which is Gower's distance for complete rows. Without Y, the diagonal is 0.

        For clustering and neighbours, use `distance`. A row with missing values scores less than 1 against itself. Two
        copies of it therefore have a positive dissimilarity, and can be further apart than either is from a third row,
        whereas `distance` gives them 0.
        """
        values = BoundKernel.of(self, X, Y).computing(_dissimilarities).dense()
        if Y is None:
            np.fill_diagonal(values, 0)
        return values

    def summary(self) -> str:
        """Return a text table of each fitted column's type, weight, number of missing values, and range or levels."""
        if self._fitted is None:
            raise ValueError("Gower has nothing to summarise yet; call k.fit(X) first")
        return summarize(self._fitted, self.weights or {})

    def _traits(self, n_features: int | None) -> Traits:
        caveat = "with missing='skip', each pair of rows is averaged over its own columns; missing='expect' is PSD"
        return Traits(UNKNOWN if self.missing == "skip" else PSD, UNIT, caveat=caveat)

    def _needs_fit(self) -> bool:
        return True

    def _fit(self, inputs: Inputs) -> None:
        if not inputs.keeps_fit_of(self):
            self._fitted = locating.learn(inputs.pair.x, inputs.pair.x.get(inputs.x), self)

    def _build(self, inputs: Inputs, is_similarity: bool = True) -> Node:
        """The choice of leaves is deferred, since it depends on the two tables' missing cells and intervals."""
        if self._fitted is None and not inputs.is_square:
            raise ValueError(_NOT_FITTED)
        inputs.pin(self)  # the weights are in the encoded columns
        ones = np.ones(len(self.weights or ()))
        factors = Coefficient(ones, inputs.coefficient(self, "weights", ones).exponents)
        learned = {label: factors[i] for i, label in enumerate(self.weights or ()) if factors[i].exponents}
        reads = inputs.encoded(locating.locate, SIDE, of_lead(inputs.x), self)
        return Deferred(None, partial(_on_tables, self.missing == "skip", learned, is_similarity), reads)


def _dissimilarities(kernel: Gower, inputs: Inputs) -> list[Node]:
    return [kernel._build(inputs, is_similarity=False)]


def _on_tables(
    skips_missing: bool, learned: dict[Hashable, Coefficient], is_similarity: bool, pair: Pair, x: Any, y: Any
) -> Node:
    """Return the similarity 1 - D / Q, or the dissimilarity D / Q, with D and Q as in `lowering`.

    `learned` gives each column whose weight is in theta a factor that equals 1, but carries that weight's derivative.
    """
    if x is None:
        return ops.constant(0)
    columns = {label: encode(x, y, label, skips_missing) for label in y.columns}
    sums = lowering.Sums(list(columns.values()), skips_missing, y.kept)
    distance, weight = sums.distance(), sums.weight()
    if isinstance(weight, Leaf):  # missing cells are skipped
        if lowering.shares_nothing(weight, pair.is_paired):
            weight = replace(weight, undefined=_NOTHING_SHARED)
        weight = lowering.with_own_weight(weight) if x is y else weight
    elif isinstance(weight, Node):  # rows with nothing but absences have D = Q = 0, and are alike
        weight = ops.clip(weight, sys.float_info.min, math.inf)
    if not is_similarity:
        return ops.clip(_over(distance, weight), 0, 1)
    if isinstance(weight, Node):
        value = ops.complement(ops.divide(distance, weight), 1)
    else:
        # The reciprocal is rounded up, so that rows with nothing in common score exactly 0.
        value = ops.complement(distance, reciprocal_above(weight))
    alone = {label: sums._replace(columns=[columns[label]], kept=None) for label in learned if label in columns}
    if not alone:
        return value
    distances = reduce(ops.add, (ops.affine(own.distance(), learned[label]) for label, own in alone.items()))
    weights = reduce(ops.add, (ops.affine(_as_node(own.weight()), learned[label]) for label, own in alone.items()))
    ratio = ops.divide(CustomGradient(distance, distances), CustomGradient(_as_node(weight), weights))
    return CustomGradient(value, ops.complement(ratio, 1))


def _as_node(weight: Node | float) -> Node:
    return weight if isinstance(weight, Node) else ops.constant(weight)


def _over(node: Node, weight: Node | float) -> Node:
    return ops.divide(node, weight) if isinstance(weight, Node) else ops.affine(node, reciprocal_above(weight))
