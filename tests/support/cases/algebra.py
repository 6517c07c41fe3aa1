"""Expressions, each beside the same arithmetic on independent references."""

import math

import numpy as np
from scipy.spatial.distance import cdist

import kcore as kc
from tests.support.case import Case
from tests.support.platforms import WIDE, wide_product


def squared(X, Y):
    return np.square(X.astype(WIDE)[:, None] - Y).sum(-1)


def rbf(X, Y, gamma):
    return np.exp(-gamma * squared(X, Y))


def dot(X, Y):
    return wide_product(X, Y.T)


def triangle(X, Y, radius):
    return np.maximum(1 - np.sqrt(squared(X, Y)) / radius, 0)


def rows(rng, n):
    return rng.normal(size=(n, 3))


def two_inputs(rng, n):
    return rng.normal(size=(n, 2)), rng.normal(size=(n, 1))


def places(rng, n):
    return np.column_stack([rng.uniform(-90, 90, n), rng.uniform(-180, 180, n)])


def chords(X, Y):
    """On the unit sphere, by the haversine formula."""
    (lat, lon), (other_lat, other_lon) = (
        np.radians(X.astype(WIDE)).T[:, :, None],
        np.radians(Y.astype(WIDE)).T,
    )
    return 2 * np.sqrt(
        np.sin((lat - other_lat) / 2) ** 2 + np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    )


def inverse_factorial(n):
    return 1 / math.factorial(n)


def city_blocks(X, Y):
    return np.exp(-cdist(X, Y, "cityblock"))


def cosine_squared(X, Y):
    return (1 + dot(X, Y)) ** 2 / np.outer(1 + np.diag(dot(X, X)), 1 + np.diag(dot(Y, Y)))


# These take any finite numbers without overflow or cancellation, so they meet all the hard data.
ON_ANY_ARRAY = [
    Case(
        "Sum",
        lambda d: 0.5 * kc.RBF(0.3) + 0.25 * kc.Triangular(2) + kc.White(0.1),
        lambda X, Y: 0.5 * rbf(X, Y, 0.3) + 0.25 * triangle(X, Y, 2),
        noise=lambda Z: 0.1,
    ),
    Case(
        "Product",
        lambda d: kc.RBF(0.2).named("smooth") * kc.Askey(3, nu=2).with_bounds(radius=(1, 5)),
        lambda X, Y: rbf(X, Y, 0.2) * triangle(X, Y, 3) ** 2,
    ),
]

ON_ORDINARY_DATA = {
    "On": (lambda: kc.Triangular(1.5).on([-1]), lambda X, Y: triangle(X[:, -1:], Y[:, -1:], 1.5)),
    "Raised": (lambda: (kc.Linear() + 1) ** 3, lambda X, Y: (dot(X, Y) + 1) ** 3),
    "Raised-fraction": (lambda: (-kc.Power(2)) ** 0.25, lambda X, Y: squared(X, Y) ** 0.25),
    "Exp": (lambda: kc.Linear().exp(0.5), lambda X, Y: np.exp(dot(X, Y) / 2)),
    "Log1p": (lambda: (1 - kc.RBF(0.5)).log1p(), lambda X, Y: np.log1p(1 - rbf(X, Y, 0.5))),
    "PolynomialOf": (
        lambda: kc.Triangular(2).polynomial([0, 0.5, 2]),
        lambda X, Y: triangle(X, Y, 2) / 2 + 2 * triangle(X, Y, 2) ** 2,
    ),
    "Series": (
        lambda: kc.Polynomial(1, gamma=0.4).series(inverse_factorial, np.inf),
        lambda X, Y: np.exp(0.4 * dot(X, Y) + 1),
    ),
    "Normalized": (lambda: kc.Polynomial(2, gamma=1).normalized(), cosine_squared),
    "CenteredAt": (lambda: kc.Power(2).centered_at([1, 0, -1]), lambda X, Y: 2 * dot(X - [1, 0, -1], Y - [1, 0, -1])),
    "Custom": (lambda: kc.Custom(city_blocks, declared="psd"), city_blocks),
    "Custom-times-compact": (
        lambda: kc.Custom(city_blocks) * kc.Triangular(0.3),
        lambda X, Y: city_blocks(X, Y) * triangle(X, Y, 0.3),
    ),
}

CASES = [
    *ON_ANY_ARRAY,
    *(
        Case(name, lambda d, make=make: make(), reference, make_data=rows, portable=not name.startswith(("Cus", "Ser")))
        for name, (make, reference) in ON_ORDINARY_DATA.items()
    ),
    Case(
        "OnSphere",
        lambda d: kc.Askey(5000, nu=2).on_sphere(),
        lambda X, Y: np.maximum(1 - 6371.0088 * chords(X, Y) / 5000, 0) ** 2,
        make_data=places,
    ),
    Case(
        "DirectSum",
        lambda d: kc.DirectSum(kc.RBF(0.5), kc.Triangular(1)),
        lambda X, Y: rbf(X[0], Y[0], 0.5) + triangle(X[1], Y[1], 1),
        make_data=two_inputs,
    ),
    Case(
        "TensorProduct",
        lambda d: kc.TensorProduct(kc.Triangular(2), kc.Triangular(1)),
        lambda X, Y: triangle(X[0], Y[0], 2) * triangle(X[1], Y[1], 1),
        make_data=two_inputs,
    ),
]
