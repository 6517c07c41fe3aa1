"""Seeded problems, and a check of optimality that knows nothing of the solver."""

import numpy as np
from sklearn.datasets import make_classification


def classes(n=200, n_classes=2, seed=0):
    """Overlapping classes, so that there are free and bounded support vectors."""
    return make_classification(n, 5, n_informative=4, n_redundant=0, n_classes=n_classes, flip_y=0.1, random_state=seed)


def curve(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n)


def decisions(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def coefficients(model, n_rows):
    """Of a model with one decision function, with zeros for the rows that aren't support vectors."""
    found = np.zeros(n_rows)
    found[model.support_] = model.dual_coef_[0]
    return found


def worst_breach(model, K, y, C):
    """How far a binary classifier is from the Karush-Kuhn-Tucker conditions, on margins from the matrix itself."""
    signs = np.where(y == model.classes_[1], 1, -1)
    alphas = coefficients(model, len(y)) * signs
    assert alphas.min() >= 0
    assert (alphas <= C).all()
    assert abs(alphas @ signs) <= 1e-12 * alphas.sum()
    margins = signs * (K @ (alphas * signs) + model.intercept_[0])
    return max((1 - margins)[alphas < C].max(initial=0), (margins - 1)[alphas > 0].max(initial=0))
