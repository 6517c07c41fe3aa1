"""Functions of the distance, called directly, traced, and from tables."""

from dataclasses import replace
from functools import partial

import numpy as np

import kcore as kc
from kcore._kernel.tabulated import MIN_PAIRS
from kcore._prepare.side import Pair
from tests.support import formulas
from tests.support.case import Case
from tests.support.cases.vector import per_feature, scaled
from tests.support.platforms import WIDE
from tests.support.radial import opaque


class _LargePair(Pair):
    n_pairs = MIN_PAIRS


class _AsIfLarge:
    """The suite's matrices are small enough to check in full, and so would never get a trace or a table."""

    def _formula(self, vectors, length_scale):
        node = super()._formula(vectors, length_scale)
        return replace(
            node, value=replace(node.value, min_pairs=1, function=partial(_on_large_pair, node.value.function))
        )


def _on_large_pair(function, pair, x, y):
    return function(_LargePair(*pair), x, y)


class LargeRadial(_AsIfLarge, kc.Radial):
    pass


class TabulatedMatern(_AsIfLarge, kc.Matern):
    pass


def stable(r):
    return np.exp(-(r**1.5))


def rough(r):
    return 1 / (1 + r**0.2)


def spherical(r):
    return 1 - 1.5 * r + 0.5 * r**3


def radial(name, cls, function, length_scale, **options):
    def formula(x, y):
        r = np.sqrt((((x - y) / np.asarray(length_scale(x.shape[-1]), WIDE)) ** 2).sum(-1))
        return np.where(r < 1, function(r), 0) if options.get("compact") else function(r)

    return Case(
        name,
        kernel=lambda d: cls(function, length_scale=length_scale(d), **options),
        reference=lambda X, Y: formulas.gram(formula, X, Y),
        portable=False,
    )


def matern(name, nu, length_scale):
    return Case(
        name,
        kernel=lambda d: TabulatedMatern(nu=nu, length_scale=length_scale(d)),
        reference=lambda X, Y: formulas.gram(formulas.matern, X, Y, nu=nu, length_scale=length_scale(X.shape[1])),
        portable=False,
    )


CASES = [
    radial("Radial-traced", LargeRadial, stable, scaled(1, 0.5), declared="psd"),
    radial("Radial-compact", kc.Radial, spherical, per_feature(2, 0.5), compact=True),
    radial("Radial-table", LargeRadial, opaque(rough), per_feature(2, 0.5), declared="psd"),
    radial("Radial-compact-traced", LargeRadial, spherical, scaled(1.5, 0.5), compact=True),
    matern("Matern-table", 0.8, scaled(1, 0.5)),
]
