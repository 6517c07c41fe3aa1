"""What is known about a kernel's matrices and values, and how that carries over to sums and products."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple


class Definiteness(StrEnum):
    """What is guaranteed about a kernel's Gram matrices K. Each member equals its name in lower case, such as "psd".

    Attributes
    ----------
    PSD : str
        Positive semi-definite: `c'Kc >= 0` for every vector c.
    CPD : str
        Conditionally positive definite: `c'Kc >= 0` whenever c sums to 0.
    ND : str
        Negative definite: -K is conditionally positive definite.
    UNKNOWN : str
        Nothing is guaranteed.
    """

    PSD = "psd"
    CPD = "cpd"
    ND = "nd"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Guarantees:
    """Finer than Definiteness: a constant is both CPD and ND, and so fits into either kind of sum."""

    psd: bool = False
    cpd: bool = False
    nd: bool = False

    @classmethod
    def of(cls, definiteness: Definiteness) -> "Guarantees":
        return cls(definiteness == "psd", definiteness in ("psd", "cpd"), definiteness == "nd")

    @classmethod
    def of_constant(cls, value: float) -> "Guarantees":
        return cls(bool(value >= 0), True, True)

    @property
    def strongest(self) -> Definiteness:
        return Definiteness("psd" if self.psd else "cpd" if self.cpd else "nd" if self.nd else "unknown")

    def __add__(self, other: "Guarantees") -> "Guarantees":
        return Guarantees(self.psd and other.psd, self.cpd and other.cpd, self.nd and other.nd)

    def scaled(self, factor: float) -> "Guarantees":
        if factor == 0:
            return Guarantees.of_constant(0)
        return self if factor > 0 else Guarantees(False, self.nd, self.cpd)


PSD, CPD, ND, UNKNOWN = map(Guarantees.of, Definiteness)


def psd_if_all(guarantees: Iterable[Guarantees]) -> Guarantees:
    return PSD if all(guarantee.psd for guarantee in guarantees) else UNKNOWN


class Interval(NamedTuple):
    """Bounds on a kernel's values."""

    low: float = -math.inf
    high: float = math.inf

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    def plus(self, other: "Interval") -> "Interval":
        low, high = self.low + other.low, self.high + other.high
        return Interval(-math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high)

    def times(self, other: "Interval") -> "Interval":
        corners = [a * b if a and b else 0.0 for a in self for b in other]
        return Interval(min(corners), max(corners))


UNIT, NON_NEGATIVE_VALUES, NON_POSITIVE_VALUES = Interval(0, 1), Interval(0, math.inf), Interval(-math.inf, 0)


class Traits(NamedTuple):
    """What is known of a kernel on some number of features. The defaults claim nothing."""

    guarantees: Guarantees = UNKNOWN
    values: Interval = Interval()
    is_stationary: bool = False
    is_radial: bool = False
    is_compact: bool = False
    #: For `explain`: why this kind of kernel may not be positive semi-definite.
    caveat: str = "nothing is known of it"


def shared_by(parts: Sequence[Traits], guarantees: Guarantees, values: Interval, **others: Any) -> Traits:
    """The traits of a kernel that is stationary if all its parts are, and likewise radial."""
    is_stationary, is_radial = all(part.is_stationary for part in parts), all(part.is_radial for part in parts)
    return Traits(guarantees, values, is_stationary, is_radial, **others)
