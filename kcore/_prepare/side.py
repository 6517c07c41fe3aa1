"""A Side is one argument of a call with everything computed from it. A Pair holds the two sides of a call."""

import weakref
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import SAMPLE, SIDE, THETA, Encoding, known_to_side
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._warnings import warn

_ABSENT = object()


class Side:
    """Computes each encoding once. A side that `is_kept` serves many calls, and caches its panels and trees too.

    `lead` is the side that sets the order of the columns, and must outlive this one. `at` lists the encodings whose
    value is the sample itself. That is `SAMPLE` by default; a side that only one part of a kernel sees uses the
    encodings of that part's input.
    """

    def __init__(
        self, sample: Sample, lead: "Side | None" = None, is_kept: bool = False, at: Iterable[Encoding] = (SAMPLE,)
    ) -> None:
        self.sample, self.is_kept = sample, is_kept
        self.values: dict[Encoding, Any] = dict.fromkeys(at, sample)
        self._lead = None if lead is None else weakref.ref(lead)  # weak, as the lead may hold this side
        self._warned: set[Hashable] = set() if lead is None or lead.is_kept else lead._warned
        #: The side that holds all that depends on no variable, if it isn't this one.
        self._base: Side | None = None

    def given(self, variables: Mapping[Encoding, Any]) -> "Side":
        """The same rows, with values for some variables. Only the encodings that depend on those are computed anew."""
        side = object.__new__(Side)
        side.sample, side.is_kept, side._warned, side._base = self.sample, self.is_kept, self._warned, self.base
        side.values = {**self.values, **variables} if self._base and THETA not in variables else dict(variables)
        return side

    @property
    def base(self) -> "Side":
        return self._base or self

    @property
    def lead(self) -> "Side":
        base = self.base
        return base if base._lead is None else base._lead() or base

    def get(self, encoding: Any) -> Any:
        """The encoding's value on this side. Anything that is not an encoding is returned unchanged."""
        if type(encoding) is not Encoding:
            return encoding
        value = self.values.get(encoding, _ABSENT)
        if value is not _ABSENT:
            return value
        if encoding is SIDE:
            return self
        if self._base is not None and not encoding.is_variable:
            return self._base.get(encoding)
        if encoding.function is known_to_side and type(encoding.arguments[0]) is Encoding:
            return self.lead.get(encoding.arguments[0])
        value = encoding.function(*map(self.get, encoding.arguments))
        if self.is_kept and type(value) is Points and value.kept is None:
            value.kept = {}
        return self.values.setdefault(encoding, value)  # the first one, if another thread was quicker

    def value_of(self, coefficient: Coefficient) -> Any:
        return self.get(coefficient.recipe)

    def warn(self, message: str, key: Hashable = None) -> None:
        """Warn once per call for each key. The key defaults to the message."""
        if (key or message) not in self._warned:
            self._warned.add(key or message)
            warn(message)


class Pair(NamedTuple):
    x: Side
    y: Side
    #: Y was left out, so that row i on both sides is the same observation, noise included.
    is_one_sample: bool = False
    #: Only the entries (i, i) will be asked for.
    is_paired: bool = False

    @classmethod
    def of(cls, X: Any, Y: Any = None, is_paired: bool = False, is_kept: bool = False) -> "Pair":
        """X and Y are the caller's data, or Samples that have been read already."""
        x = Side(Sample.of("X", X), is_kept=is_kept)
        y = x if Y is None or Y is X else Side(Sample.of("Y", Y), x, is_kept)
        return cls(x, y, Y is None, is_paired)

    @classmethod
    def along(cls, side: Side) -> "Pair":
        """Each row of one side with itself."""
        return cls(side, side, is_one_sample=True, is_paired=True)

    def given(self, variables: Mapping[Encoding, Any]) -> "Pair":
        x = self.x.given(variables)
        return Pair(x, x if self.y is self.x else self.y.given(variables), self.is_one_sample, self.is_paired)

    @property
    def base(self) -> "Pair":
        return self if self.x._base is None else Pair(self.x.base, self.y.base, self.is_one_sample, self.is_paired)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x.sample), len(self.y.sample)

    @property
    def n_pairs(self) -> int:
        n_rows, n_columns = self.shape
        return n_rows if self.is_paired else n_rows * n_columns

    def lead_first(self, both: tuple[Any, ...]) -> tuple[Any, ...]:
        """Reorder (X's item, Y's item) so that the leading side's item comes first."""
        return both[::-1] if self.x.lead is self.y.base else both

    def read(self, encodings: Iterable[Any]) -> tuple[Any, ...]:
        """The first encoding's value on X, and the second's on Y."""
        return tuple(map(Side.get, (self.x, self.y), encodings))
