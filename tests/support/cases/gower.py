"""Gower kernels, with a reference that works cell by cell in exact fractions."""

from fractions import Fraction
from functools import cache
from itertools import pairwise, product

import numpy as np

import kcore as kc
from tests.support.case import Case

NA = kc.NOT_APPLICABLE


def mean_gap(first, second):
    """E|U - V| for two uniform laws or points, as the integral of F + G - 2 F G. Simpson's rule is exact on it."""
    total = 0
    for start, stop in pairwise(sorted({*first, *second})):
        for at, factor in ((start, 1), ((start + stop) / 2, 4), (stop, 1)):
            F, G = (1 if b <= start else 0 if a >= stop else (at - a) / (b - a) for a, b in (first, second))
            total += factor * (stop - start) / 6 * (F + G - 2 * F * G)
    return total


class Column:
    """Each cell is a list of (probability, outcome), and an outcome is a label or a pair of ends."""

    def __init__(self, kind, train, ends=None):
        self.kind, self.ends = kind, ends
        inexact = kc.Between | kc.Below | kc.Above | kc.About | kc.OneOf
        self.seen = [self.outcome(c) for c in train if c is not None and c is not NA and not isinstance(c, inexact)]
        self.score = cache(self.score)

    def outcome(self, cell):
        if self.kind != "numeric" or cell is NA:
            return cell
        low, high = map(Fraction, self.ends)
        match cell:
            case kc.Between(a, b):
                span = a, b
            case kc.Below(b):
                span = low, b
            case kc.Above(a):
                span = a, high
            case kc.About(c, h):
                span = Fraction(c) - Fraction(h), Fraction(c) + Fraction(h)
            case _:
                span = cell, cell
        return tuple((min(max(Fraction(end), low), high) - low) / (high - low) for end in span)

    def law(self, cell):
        if cell is None:
            outcomes = self.seen
        elif isinstance(cell, kc.OneOf):
            candidates = set(map(self.outcome, cell.candidates))
            outcomes = [each for each in self.seen if each in candidates] or list(candidates)
        else:
            outcomes = [self.outcome(cell)]
        return [(Fraction(outcomes.count(each), len(outcomes)), each) for each in set(outcomes)]

    def score(self, x, y):
        """The expected similarity, and the chance that the column counts."""
        similarity = counts = 0
        for (p, u), (q, v) in product(self.law(x), self.law(y)):
            if self.kind == "asymmetric" and u == v == 0:
                continue
            is_ordered = self.kind == "numeric" and u is not NA and v is not NA
            similarity += p * q * (1 - mean_gap(u, v) if is_ordered else u == v)
            counts += p * q
        return float(similarity), float(counts)


def reference(train, types, ranges, weights=None, missing="expect"):
    """(X, Y) -> the matrix, on dicts of lists."""
    columns = {name: Column(kind, train[name], ranges.get(name)) for name, kind in types.items()}

    def matrix(X, Y):
        sums = 0
        for name, column in columns.items():
            scores = [
                [(0, 0) if missing == "skip" and (x is None or y is None) else column.score(x, y) for y in Y[name]]
                for x in X[name]
            ]
            sums += (weights or {}).get(name, 1) * np.array(scores, float)
        undefined = np.full(sums.shape[:2], np.nan if missing == "skip" else 1.0)
        return np.divide(sums[..., 0], sums[..., 1], out=undefined, where=sums[..., 1] > 0)

    return matrix


TYPES = {"age": "numeric", "dose": "numeric", "site": "nominal", "smokes": "asymmetric"}
RANGES = {"age": (20, 80), "dose": (0, 10)}
WEIGHTS = {"age": 0.3, "site": 2.5, "smokes": 1.7}
TRAIN = {
    "age": [20, 31.5, 47, 47, 80, 62],
    "dose": [0, 2.5, None, 10, 2.5, 7.1],
    "site": ["arm", "leg", "arm", None, "hip", "arm"],
    "smokes": [1, 0, 0, None, 1, 0],
}
COMPLETE = {"age": [5, 20, 33.3, 47, 71, 99], "dose": [0, 0.1, 2.5, 9], "site": ["arm", "leg", "ear"], "smokes": [0, 1]}
GAPS = {name: pool if name == "age" else [*pool, None] for name, pool in COMPLETE.items()}
IMPRECISE = {
    "age": [*GAPS["age"], kc.Between(30, 50), kc.Below(45), kc.Above(70), kc.About(47, 1e-9), NA],
    "dose": [*GAPS["dose"], kc.Between(2, 3), kc.OneOf(2.5, 7.1), kc.OneOf(1, 4), NA],
    "site": [*GAPS["site"], kc.OneOf("arm", "hip"), kc.OneOf("ear", "eye"), NA],
    "smokes": [*GAPS["smokes"], NA],
}


def draw(pools, rng, n):
    return {name: [pool[i] for i in rng.integers(len(pool), size=n)] for name, pool in pools.items()}


def case(name, pools, types=TYPES, **options):
    return Case(
        f"Gower-{name}",
        lambda d: kc.Gower(types, **options).fit(TRAIN),
        reference(TRAIN, types, RANGES, **options),
        make_data=lambda rng, n: draw(pools, rng, n),
        learns=True,
    )


CASES = [
    case("complete", COMPLETE, TYPES | {"smokes": "nominal"}),
    case("gaps", GAPS),
    case("imprecise", IMPRECISE, weights=WEIGHTS),
    case("skip", IMPRECISE, weights=WEIGHTS, missing="skip"),
]
