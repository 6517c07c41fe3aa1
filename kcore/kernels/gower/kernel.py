"""The Gower kernel."""

import math
import sys
from collections.abc import Callable, Hashable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from kcore._inputs import cells
from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._inputs.tables import Table, warn_of_stored_index
from kcore._inputs.typed import TypedColumn, raw_columns, read_column
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._sinks import dense
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import NON_NEGATIVE, Choice, Parameter, check_number
from kcore.kernels._properties import UNIT, Definiteness
from kcore.kernels.gower import lowering, mistakes
from kcore.kernels.gower.encoding import Encoded, encode
from kcore.kernels.gower.fitting import categories, check_names, fit_table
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
    # Numbers that name ordered levels could fall, but far more often they are swapped.
    if low and high and low[1] > high[1]:
        raise ValueError(f"{subject} must be in the order (low, high), not {ends!r}")


def _check_weight(subject: str, weight: Any) -> None:
    check_number(subject, weight, NON_NEGATIVE)


class Gower(Kernel):
    """k(x, y) = sum_c w_c s_c(x_c, y_c) / sum_c w_c, over the columns of a mixed table.

    s is 1 - |x - y| / range for numeric columns and for the level positions of ordinal ones, and [x = y] for
    nominal ones. An asymmetric column is left out of both sums where both rows have absence. Cells may be missing,
    imprecise (`Between`, `Below`, `Above`, `About`, `OneOf`) or `NOT_APPLICABLE`. `fit` freezes the ranges, levels
    and frequencies; without it, only ``k(X)`` works. It warns of categories that look like mistakes: two spellings of
    one value, marks of gaps such as "?", dates as text, and new cells that nearly match a fitted level.

    Parameters
    ----------
    types : dict, optional
        "numeric", "nominal", "ordinal" or "asymmetric" by column. The others follow from their dtypes.
    ranges : dict, optional
        (low, high) by column, in place of the fitted range. Values outside a range are clipped to it.
    weights : dict, optional
        A weight by column; the others have 1. The positive ones given are in `theta`.
    missing : {"expect", "skip"}
        "expect" takes the expected score, with a gap drawn from its column's fitted values; it is always PSD.
        "skip" is Gower's rule, which leaves out the columns where either row has a gap; it is not PSD.

    Examples
    --------
    >>> table = {"size": [1, 3, 9], "colour": ["red", "red", None]}
    >>> Gower()(table)
    array([[1.   , 0.875, 0.5  ],
           [0.875, 1.   , 0.625],
           [0.5  , 0.625, 1.   ]])
    """

    types = _ByColumn(Choice(*SCALES, default="numeric").check, shapes_fit=True)
    ranges = _ByColumn(_check_range, shapes_fit=True)
    weights = _ByColumn(_check_weight, is_learned=True)
    missing = Choice("expect", "skip", default="expect")

    _values = UNIT
    _caveat = "with missing='skip', each pair of rows is averaged over its own columns; missing='expect' is PSD"

    def dissimilarity(self, X: Any, Y: Any = None) -> np.ndarray:
        """1 - k(X, Y), which is Gower's distance on complete rows. Without Y the diagonal is 0.

        For clustering and neighbours, use `distance`. A row with gaps scores less than 1 against itself, so here two
        copies of it are dissimilar, and can be further apart than either is from a third row. `distance` gives them 0.
        """
        pair = Pair.of(X, Y)
        values = dense.dense(self._plan(pair, lambda pair: [ops.clip(self._dissimilarity(pair), 0, 1)]))
        if pair.is_one_sample:
            np.fill_diagonal(values, 0)
        return values

    def summary(self) -> str:
        """Each fitted column's type, weight, number of gaps, and range or levels, as a table to print."""
        if self._fitted is None:
            raise ValueError("Gower has nothing to summarise yet; call k.fit(X) first")
        return summarize(self._fitted, self.weights or {})

    def _definiteness(self, n_features: int | None) -> Definiteness:
        return Definiteness.UNKNOWN if self._skips_gaps else Definiteness.PSD

    @property
    def _skips_gaps(self) -> bool:
        return bool(self.missing == "skip")

    def _fit(self, pair: Pair) -> None:
        self._fitted = self._learn(pair)

    def _learn(self, pair: Pair) -> dict[str, Any]:
        columns = {label: _read(pair, pair.x, label, raw) for label, raw in raw_columns(pair.x).items()}
        check_names("weights", self.weights, columns)
        warn_of_stored_index(pair.x.name, [label for label in columns if label not in (self.weights or ())])
        return fit_table(pair.x, columns, self.types or {}, self.ranges or {}, pair.warn)

    def _columns(self, pair: Pair) -> dict[Hashable, tuple[Encoded, float]]:
        """The columns that count, each with its weight."""
        return pair.once((id(self), "columns"), lambda: self._encode(pair))

    def _encode(self, pair: Pair) -> dict[Hashable, tuple[Encoded, float]]:
        if self._fitted is None and pair.x is not pair.y:
            raise ValueError(_NOT_FITTED)
        fitted = self._fitted or self._learn(pair)
        check_names("weights", self.weights, fitted["labels"])
        weights = {label: float((self.weights or {}).get(label, 1)) for label in fitted["labels"]}
        used = {
            label: column
            for label, column in zip(fitted["labels"], fitted["columns"], strict=True)
            if column is not None and weights[label] > 0
        }
        if not used:
            raise ValueError("Gower's weights are 0 for every column that has values; at least one must be positive")
        tables = {sample: _matched(sample, pair, fitted, list(used)) for sample in dict.fromkeys(pair.samples())}
        # Only the weights' ratios matter, and a power of two rescales them without rounding.
        exponent = math.frexp(max(weights[label] for label in used))[1]
        encoded = {}
        for label, column in used.items():
            sides = [_read(pair, sample, label, table[label]) for sample, table in tables.items()]
            encoded[label] = encode(column, sides, self._skips_gaps), math.ldexp(weights[label], -exponent)
            if self._fitted is not None and "levels" in column and "sizes" not in column:
                _warn_of_new_levels(pair, label, column, sides)
        return encoded

    def _sums(self, pair: Pair) -> tuple[Node, Node | float]:
        """D and Q, where the similarity is 1 - D / Q."""

        def lower() -> tuple[Node, Node | float]:
            if self._fitted is None and pair.x is pair.y and not _has_rows(pair):
                return ops.constant(0), 1.0
            columns = list(self._columns(pair).values())
            distance = lowering.distance(columns, self._skips_gaps)
            if not self._skips_gaps:
                weight = lowering.expected_weight(columns)
                # Rows with nothing but absences have D = Q = 0, and are alike.
                return distance, ops.clip(weight, sys.float_info.min, math.inf) if isinstance(weight, Node) else weight
            shared = lowering.shared_weight(columns)
            if lowering.shares_nothing(shared, pair.is_paired):
                shared.undefined = _NOTHING_SHARED
            return distance, lowering.with_own_weight(shared) if pair.x is pair.y else shared

        return pair.once((id(self), "sums"), lower)

    def _dissimilarity(self, pair: Pair) -> Node:
        return pair.once((id(self), "ratio"), lambda: _over(*self._sums(pair)))

    def _lower(self, pair: Pair) -> Node:
        distance, weight = self._sums(pair)
        if isinstance(weight, Node):
            return ops.ramp(self._dissimilarity(pair), 1)
        return ops.ramp(distance, _reciprocal(weight))

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        """(Q_c D / Q - D_c) / Q, where D_c and Q_c are column c's parts of the two sums."""
        columns = self._columns(pair) if len(pair.x) else {}
        derivatives = []
        for label in self.weights:
            if label not in columns:
                derivatives.append(ops.constant(0))
                continue
            alone = [columns[label]]
            weight = lowering.shared_weight(alone) if self._skips_gaps else lowering.expected_weight(alone)
            part = ops.multiply(self._dissimilarity(pair), weight if isinstance(weight, Node) else ops.constant(weight))
            change = ops.add(part, lowering.distance(alone, self._skips_gaps), 1, -1)
            derivatives.append(_over(change, self._sums(pair)[1]))
        return derivatives


def _warn_of_new_levels(pair: Pair, label: Hashable, fitted: dict[str, Any], sides: list[TypedColumn]) -> None:
    for side in sides:
        if message := mistakes.in_new_column(side, list(categories(side)), fitted):
            pair.warn(message, key=(id(fitted), label))
            return


def _has_rows(pair: Pair) -> bool:
    sample, _ = pair.samples()
    return len(sample if sample.table is not None or sample.width is not None else sample.grid()) > 0


def _read(pair: Pair, sample: Sample, label: Hashable, raw: Any) -> TypedColumn:
    return pair.once(("typed", sample, label, id(raw)), lambda: (read_column(sample.name, label, raw), raw))[0]


def _matched(sample: Sample, pair: Pair, fitted: dict[str, Any], needed: list[Hashable]) -> Table:
    """A sample's columns under the fitted labels: by name if both have names, and otherwise by position."""
    if sample.table is None:
        return raw_columns(sample, fitted["labels"])
    if not fitted["has_names"]:
        return raw_columns(sample.ordered_as(pair.labels or list(sample.table), "X"), fitted["labels"])
    if absent := [label for label in needed if label not in sample.table]:
        hint = ". Where no record has a value, give None." if sample.is_records else ""
        raise ValueError(
            f"{sample.name} lacks the columns {absent}, which Gower was fitted on; it has {sample.labels}{hint}"
        )
    return sample.table


def _over(node: Node, weight: Node | float) -> Node:
    return ops.divide(node, weight) if isinstance(weight, Node) else ops.affine(node, _reciprocal(weight))


def _reciprocal(weight: float) -> float:
    """Rounded up, so that rows with nothing in common score exactly 0."""
    inverse = 1 / weight
    return inverse if Fraction(inverse) * Fraction(weight) >= 1 else math.nextafter(inverse, math.inf)
