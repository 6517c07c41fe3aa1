"""The gap-weighted subsequence kernel."""

import math

import numpy as np

from kcore._core.sequences import gap_weighted_counts, max_length
from kcore._graph import ops
from kcore._graph.nodes import Block, Evaluator, Node
from kcore._graph.pending import Deferred
from kcore._graph.terms import DOT
from kcore._kernel import sides
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import FRACTION, Integer, Number
from kcore._kernel.properties import NON_NEGATIVE_VALUES, PSD, Traits
from kcore._prepare.sequences import Sequences, read_sequences
from kcore._prepare.side import Pair
from kcore._system import HAS_LONG_DOUBLE, lacks_long_double
from kcore._threads import get_num_threads
from kcore.kernels.base import Kernel
from kcore.kernels.pair_lists import MAX_STEPS, PairLists

# Decimal exponents of a value that float64 holds safely, and of one whose square long double holds safely.
_DOUBLE_DIGITS, _EXTENDED_ROOT_DIGITS = 250, 2000


class Subsequence(Kernel):
    """The gap-weighted subsequence kernel, which compares strings by their common subsequences of one length.

    A subsequence may have gaps, and its span runs from its first token to its last. Each pair of occurrences, one in s
    and one in t, adds `decay^(span in s + span in t)` to `k(s, t)`.

    Each row is a string, or a sequence of hashable tokens. A row shorter than `length` scores 0 against every row. One
    pair of rows takes `length * len(s) * len(t)` steps.

    Parameters
    ----------
    length : int
        The number of characters or tokens in a subsequence, up to 256.
    decay : float
        The factor for each position in a span, above 0 and at most 1. At 1, gaps carry no penalty. As it approaches 0,
        the normalised kernel approaches the normalised `Spectrum` kernel.

    Examples
    --------
    >>> Subsequence(2, decay=0.5)(["cat", "car"])
    array([[0.140625, 0.0625  ],
           [0.0625  , 0.140625]])
    """

    length = Integer(1, max_length, default=3)
    decay = Number(FRACTION, default=0.5)
    _TRAITS = Traits(PSD, NON_NEGATIVE_VALUES)

    def _check_together(self) -> None:
        if int(self.length) * math.log10(self.decay) < -_EXTENDED_ROOT_DIGITS:
            raise ValueError(
                f"Subsequence's decay ** length must be at least 1e-{_EXTENDED_ROOT_DIGITS}, not "
                f"{self.decay} ** {self.length}. Spectrum is the limit of a small decay."
            )

    def _build(self, inputs: Inputs) -> Node:
        return Deferred(None, self._on_rows, inputs.encoded(read_sequences))

    def _on_rows(self, pair: Pair, x: Sequences, y: Sequences) -> Node:
        length = int(self.length)
        counts = _Counts(x, y, length, float(self.decay))
        block = Block(counts.bind)
        # The counts include the decay for gaps only. This is the decay for a subsequence's own tokens.
        charge = np.longdouble(float(self.decay)) ** length
        if not (HAS_LONG_DOUBLE or (charge > 1e-300 and np.isfinite(counts.own).all())):
            raise lacks_long_double("Subsequence's counts are beyond float64's range", "Use a shorter length.")
        if not counts.exponents.any() and charge**2 > 10.0**-_DOUBLE_DIGITS:
            return ops.affine(block, float(charge**2))
        # Long double scales make the plan run in long double, so that normalising brings the values back in range.
        scales = np.ldexp(charge, counts.exponents)
        return ops.multiply(block, sides.numbers([scales[counts.x], scales[counts.y]]).leaf(DOT))


class _Counts:
    """Sums of decay^gaps. To fit in a float64, each is divided by a power of two for each of its two sequences."""

    def __init__(self, x: Sequences, y: Sequences, length: int, decay: float) -> None:
        # Y's rows come first, followed by X's unless X is Y.
        self.codes = y.codes if x is y else np.append(y.codes, x.codes_in(y))
        self.starts = y.starts if x is y else np.append(y.starts, y.starts[-1] + x.starts[1:])
        self.length, self.decay, self.sizes = length, decay, np.diff(self.starts)
        numbers, self.is_square = np.arange(len(self.sizes)), x is y
        self.x, self.y = numbers[len(numbers) - len(x.sizes) :], numbers[: len(y.sizes)]
        self.exponents = np.zeros(len(numbers), np.int32)
        # A sequence has fewer than size^length subsequences, so only long ones can need scaling.
        self.is_long = 2 * length * np.log10(self.sizes + 1) > _DOUBLE_DIGITS
        long = numbers[self.is_long]
        self._require_few_steps(self.x, self.y)
        self._require_few_steps(long, long)
        self.own = np.zeros(len(numbers), np.longdouble)
        self.own[long] = own = self._unscaled(long, long)
        self.exponents[long] = np.where(own > 10.0**_DOUBLE_DIGITS, np.frexp(own)[1] // 2, 0)

    def bind(self, pair: Pair) -> Evaluator:
        sizes = self.sizes[self.x], self.sizes[self.y]
        return PairLists(lambda i, j: self._scaled(self.x[i], self.y[j]), *sizes, self.is_square).evaluator()

    def _require_few_steps(self, left: np.ndarray, right: np.ndarray) -> None:
        n, m = (int(self.sizes[side].max(initial=0)) for side in (left, right))
        if int(self.length) * n * m > MAX_STEPS:
            raise ValueError(
                f"Subsequence takes {self.length} x {n:,} x {m:,} steps for its longest rows, and the limit is "
                f"{MAX_STEPS:.0e} per pair. Cut the rows into pieces, or use Spectrum, whose cost is linear."
            )

    def _scaled(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not self.is_long.any():
            return self._unscaled(left, right)
        counts, is_new = self.own[left], (left != right) | ~self.is_long[left]
        counts[is_new] = self._unscaled(left[is_new], right[is_new])
        return np.ldexp(counts, -self.exponents[left] - self.exponents[right])

    def _unscaled(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Count in float64, and again in long double for the pairs that overflow."""
        counts = self._run(left, right, np.float64)
        if (overflowed := np.isinf(counts)).any():
            counts = counts.astype(np.longdouble)
            counts[overflowed] = self._run(left[overflowed], right[overflowed], np.longdouble)
        return counts

    def _run(self, left: np.ndarray, right: np.ndarray, dtype: type) -> np.ndarray:
        codes, starts = self.codes, self.starts
        return gap_weighted_counts(codes, starts, left, right, self.length, self.decay, dtype, get_num_threads)
