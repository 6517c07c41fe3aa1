"""Build a case from a vector kernel's class name and parameters."""

import numpy as np

import kcore as kc
from tests.support import formulas
from tests.support.case import Case
from tests.support.platforms import WIDE


def _inside_cube(Z):
    edge = np.nextafter(Z.dtype.type(1), Z.dtype.type(0))
    return np.clip(Z / (1 + abs(Z)), -edge, edge)


def _inside_ball(Z):
    wide, d = Z.astype(WIDE), Z.shape[1]
    return (0.999 * wide * np.sqrt(d / (d + (wide**2).sum(1, keepdims=True)))).astype(Z.dtype)


DOMAINS = {
    "Chi2": np.abs,
    "AdditiveChi2": np.abs,
    "Chebyshev": _inside_cube,
    "GeneralizedChebyshev": _inside_ball,
}


def vector_case(name, **params):
    """`name` is the class, then optionally "-" and a label. A parameter may be a function of the width."""
    class_name = name.split("-")[0]

    def at_width(d):
        return {key: value(d) if callable(value) else value for key, value in params.items()}

    def reference(X, Y, **extra):
        return formulas.gram(formulas.BY_CLASS[class_name], X, Y, **at_width(X.shape[1]), **extra)

    def bound_on_dot_product(Z, tolerance):
        value = reference(Z, Z)
        below, above = (abs(reference(Z, Z, nudge=sign * tolerance) - value) for sign in (-1, 1))
        return np.maximum(np.maximum(below, above), tolerance * np.maximum(1, abs(value)))

    return Case(
        name,
        kernel=lambda d: getattr(kc, class_name)(**at_width(d)),
        reference=reference,
        domain=DOMAINS.get(class_name, lambda Z: Z),
        error_bound=bound_on_dot_product if class_name in ("Polynomial", "Tanh") else None,
        noise=(lambda Z: params.get("noise", 1)) if class_name == "White" else None,
    )
